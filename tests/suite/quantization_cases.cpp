// Quantize and Dequantize, which lowering spells out, against the interpreter's own definition.

#include <cmath>
#include <limits>
#include <numeric>

#include "ir/compact.h"
#include "suite/suite.h"

namespace tenon::test {
namespace {

using enum DType;
using ir::Tensor;
using ir::Value;

constexpr std::array kSignedFloats{kFp8E4M3Fn, kFp8E4M3Fnuz, kFp8E5M2, kFp8E5M2Fnuz, kFp4E2M1};

Value quantize(Case& net, const ir::Quantize& op, Value x, double scale) {
  return net.node(op, {x, net.reshape(net.scalar(scale, net.dtype(x)), ir::Shape(net.shape(x).size(), 1))});
}

// Each number of the format, each midpoint, the neighbours of those, and what lies beyond them all.
Tensor edges_of(DType format, DType real) {
  std::vector<double> values{std::numeric_limits<double>::infinity(),
                             std::numeric_limits<double>::quiet_NaN(), 1e-40, 1e30};
  const double nudge = real == kFp64 ? 0x1p-40 : 0x1p-22;
  for (int code = 1; code <= ir::float_format(format)->largest; ++code) {
    const double number = ir::decode(format, code);
    const double half_step = (number - ir::decode(format, code - 1)) / 2;
    for (const double edge : {number, number - half_step, number + half_step})
      values.insert(values.end(), {edge, edge * (1 - nudge), edge * (1 + nudge)});
  }
  values.push_back(0);
  for (size_t i = values.size(); i-- > 0;) values.push_back(-values[i]);
  return Tensor::from(real, {std::ssize(values)}, values);
}

SUITE_CASE(EveryByteOfTheCompactTypes) {
  net.match = Match::kExact;
  std::vector<int64_t> bytes(256);
  std::iota(bytes.begin(), bytes.end(), 0);
  const Value one = net.reshape(net.scalar(1), {1});
  for (int type = static_cast<int>(kFp8E4M3Fn); type <= static_cast<int>(kUint2); ++type) {
    const Value codes = net.input_of(Tensor::from(static_cast<DType>(type), {256}, bytes));
    net.output(net.node(ir::Dequantize{}, {net.slice(codes, 0, 255, 256, -1), one}));
  }
}

SUITE_CASE(RoundingToCompactFloats) {
  for (const DType format : kSignedFloats) {
    net.output(quantize(net, {format, true}, net.input_of(edges_of(format, kFp32)), 1));
    net.output(quantize(net, {format, false}, net.input_of(edges_of(format, kFp32)), 1));
  }
  net.output(quantize(net, {kFp8E4M3Fn}, net.input_of(edges_of(kFp8E4M3Fn, kFp64)), 1));
  net.output(quantize(net, {kFp8E5M2}, net.input_of(edges_of(kFp8E5M2, kFp16)), 3));
}

SUITE_CASE(RoundingToIntegersPerAxis) {
  net.match = Match::kExact;
  std::vector<double> values{std::numeric_limits<double>::quiet_NaN(), 1e30, -1e30, 4e4, -4e4};
  for (int quarters = -600; quarters <= 600; ++quarters) values.push_back(quarters / 4.0);
  const Value x = net.input_of(Tensor::from(kFp32, {1, std::ssize(values)}, values));
  const Value scales = net.node(ir::Constant{Tensor::from<float>(kFp32, {3, 1}, {0.5, 1, 0.3F})});
  for (const DType type : {kInt8, kUint8, kInt16, kUint16, kInt4, kUint4, kInt2, kUint2}) {
    const Value zeros = net.node(ir::Constant{Tensor::from<int64_t>(type, {3, 1}, {0, 1, -1})});
    const Value codes = net.output(net.node(ir::Quantize{type}, {x, scales, zeros}));
    net.output(net.node(ir::Dequantize{}, {codes, scales, zeros}));
  }
}

// The weights and inputs have few digits, so the sums are exact in any order.
SUITE_CASE(QuantizedLayers) {
  const Value scale = net.reshape(net.scalar(0x1p-4), {1, 1, 1, 1});
  Value x = net.input({2, 8, net.size("height", {9, 4}), 7}, kInt8, {-20, 20});
  for (const int64_t kernel : {3, 1}) {
    x = net.relu(net.bias(net.conv(net.node(ir::Dequantize{}, {x, scale}), 16, same(kernel))));
    x = net.node(ir::Quantize{kInt8}, {x, scale});
  }
  net.output(net.node(ir::Dequantize{}, {x, scale}));
}

SUITE_CASE(Bitcasts) {
  net.match = Match::kExact;
  for (const auto& [real, integer] :
       {std::pair(kFp32, kInt32), {kFp64, kUint64}, {kFp16, kInt16}, {kBf16, kUint16}}) {
    const Value bits = net.output(net.node(ir::Bitcast{integer}, {net.input({70}, real, {-100, 100})}));
    net.output(net.node(ir::Bitcast{real}, {net.add(bits, net.scalar(1, integer))}));
  }
  net.output(net.node(ir::Bitcast{kFp8E5M2}, {net.input({70}, kInt8, {-128, 127})}));
}

}  // namespace
}  // namespace tenon::test
