// The primitives, on each instruction set that was compiled and that this processor has.

#include "backends/cpu/simd.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "base/float16.h"
#include "cpu/instruction_sets.h"
#include "ir/element.h"
#include "ir/scalar_math.h"

namespace tenon::backends::cpu {
namespace {

using ir::ScalarOp;

// Spread evenly over all bit patterns, with the infinities.
std::vector<float> all_kinds_of_floats() {
  std::vector<float> values{INFINITY, -INFINITY, -0.0F, 88.72F, 88.73F, -87.3F, -103.9F, 65520, 65519.99F};
  for (uint32_t bits = 0; values.size() < (1 << 17); bits += 32771)
    values.push_back(std::bit_cast<float>(bits));
  return values;
}

TEST(Simd, FunctionsAreWithinFourUnitsInTheLastPlace) {
  const std::vector<float> values = all_kinds_of_floats();
  std::vector<float> results(values.size());
  on_each_instruction_set([&] {
    for (const ScalarOp op : {ScalarOp::kExp, ScalarOp::kTanh, ScalarOp::kSigmoid, ScalarOp::kSqrt,
                              ScalarOp::kLog, ScalarOp::kErf, ScalarOp::kFloor, ScalarOp::kCeil}) {
      lane_kernels().apply(op)(values.data(), nullptr, nullptr, results.data(), std::ssize(values));
      for (size_t at = 0; at < values.size(); ++at) {
        const auto exact = static_cast<float>(ir::apply_scalar<double>(op, values[at]));
        const bool is_right = std::isnan(exact)
                                  ? std::isnan(results[at])
                                  : results[at] == exact || std::abs(results[at] - exact) <=
                                                                0x1p-21F * std::abs(exact) + 0x1p-126F;
        ASSERT_TRUE(is_right) << name_of(op) << "(" << values[at] << ") is " << results[at] << ", not "
                              << exact;
      }
    }
  });
}

TEST(Simd, BytesConvertAsTheScalarFormDoes) {
  const std::vector<float> values = all_kinds_of_floats();
  std::vector<int8_t> bytes(values.size());
  std::vector<float> widened(values.size());
  on_each_instruction_set([&] {
    const auto convert = lane_kernels().convert;
    convert(DType::kFp32, DType::kInt8)(values.data(), nullptr, nullptr, bytes.data(), std::ssize(values));
    convert(DType::kInt8, DType::kFp32)(bytes.data(), nullptr, nullptr, widened.data(), std::ssize(values));
    for (size_t at = 0; at < values.size(); ++at)
      ASSERT_EQ(widened[at], ir::convert<int8_t>(values[at])) << values[at];
  });
}

TEST(Simd, NarrowingToFp16RoundsAsTheScalarFormDoes) {
  const std::vector<float> values = all_kinds_of_floats();
  std::vector<Fp16> results(values.size());
  on_each_instruction_set([&] {
    const LaneFunction narrow = lane_kernels().convert(DType::kFp32, DType::kFp16);
    if (narrow == nullptr) return;
    narrow(values.data(), nullptr, nullptr, results.data(), std::ssize(values));
    for (size_t at = 0; at < values.size(); ++at) {
      const auto rounded = static_cast<float>(results[at]);
      ASSERT_TRUE(std::isnan(values[at]) ? std::isnan(rounded) : results[at].bits == Fp16(values[at]).bits)
          << values[at];
    }
  });
}

}  // namespace
}  // namespace tenon::backends::cpu
