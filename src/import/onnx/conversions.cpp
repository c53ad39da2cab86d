// The operators that change the type of the elements, and those that classify floats of any type.

#include <limits>

#include "base/error.h"
#include "import/onnx/operators.h"
#include "import/onnx/quantization.h"
#include "ir/compact.h"

namespace tenon::onnx {
namespace {

using ir::ScalarOp;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Expr from_bits(const Expr& bits, DType to) { return bits.cast(DType::kUint8).apply(ir::Bitcast{to}); }

// Rounding a mantissa up carries into the exponent, which is all that this type keeps.
Expr to_power_of_two(const Expr& x, bool saturates, std::string_view rounding) {
  constexpr double kLeast = 0x1p-127;
  constexpr double kMost = 0x1p127;
  const Expr size = abs(x.cast(DType::kFp64));
  const Expr bounded = saturates ? clip(size, kLeast, kMost) : size;
  const double carry = rounding == "up" ? 0x1p52 - 1 : rounding == "nearest" ? 0x1p51 : 0;
  const Expr exponent =
      elementwise(ScalarOp::kShiftRight, bounded.apply(ir::Bitcast{DType::kInt64}) + carry, 52);
  return from_bits(where((bounded >= kLeast) & (bounded <= kMost), exponent - (1023 - 127), 0xff),
                   DType::kFp8E8M0);
}

Expr cast(Node& node, DType to) {
  const bool saturates = node.flag("saturate", true);
  const std::string rounding = node.choice("round_mode", {"up", "down", "nearest"});
  if (node.input(0).dtype() == to) return node.input(0);
  const Expr x = uncompacted(node.input(0));
  if (!is_compact(to)) return x.cast(to);
  if (to == DType::kFp8E8M0) return to_power_of_two(x, saturates, rounding);
  const std::optional<ir::FloatFormat> format = ir::float_format(to);
  if (!format) return from_bits(x.cast(DType::kUint8) & ((1 << bits_of(to)) - 1), to);

  Expr real = is_float(x.dtype()) ? x : x.cast(DType::kFp32);
  // Before opset 24, infinity did not saturate in these formats.
  if (node.opset() < 24 && !format->has_negative_zero()) real = where(abs(real) < kInfinity, real, kNan);
  return quantize(real, {real.scalar(1)}, to, saturates);
}

Expr bit_cast(Node& node) {
  const Expr x = node.input(0);
  const DType to = to_dtype(node.required<int64_t>("to"));
  if (bits_of(to) != bits_of(x.dtype()))
    throw bad_input("it needs types of equally many bits, but was given {} and {}", x.dtype(), to);
  const Expr bits = x.dtype() == DType::kBool ? x.cast(DType::kUint8) : x;
  return bits.apply(ir::Bitcast{to == DType::kBool ? DType::kUint8 : to}).cast(to);
}

Expr is_infinite(Node& node) {
  const Expr x = uncompacted(node.input(0));
  // Nothing equals NaN.
  return equal(x, node.flag("detect_positive", true) ? kInfinity : kNan) |
         equal(x, node.flag("detect_negative", true) ? -kInfinity : kNan);
}

Expr is_nan(Node& node) {
  const Expr x = uncompacted(node.input(0));
  return !equal(x, x);
}

}  // namespace

std::vector<Operator> conversions() {
  return {
      {"BitCast", bit_cast},
      {"Cast", [](Node& node) { return cast(node, to_dtype(node.required<int64_t>("to"))); }},
      {"CastLike", [](Node& node) { return cast(node, node.input(1).dtype()); }},
      {"IsInf", is_infinite},
      {"IsNaN", is_nan},
  };
}

}  // namespace tenon::onnx
