// Products of INT8 and FP8 codes, and the rounding to codes that ends a step.

#include <cmath>

#include "ir/compact.h"
#include "passes/code_product.h"
#include "suite/suite.h"

namespace tenon::test {
namespace {

using enum DType;
using ir::Value;

Value uniform(Case& net, Value like, double value, DType dtype = kFp32) {
  return net.node(
      ir::Constant{ir::Tensor::from<double>(dtype, ir::Extents(net.shape(like).size(), 1), {value})});
}

Value to_codes(Case& net, Value x, DType type, double step, int zero = 0) {
  return net.node(ir::Quantize{type}, {x, uniform(net, x, step), uniform(net, x, zero, type)});
}

// They take every value of their type.
Value input_codes(Case& net, ir::Shape shape, DType type) {
  net.match = Match::kWithinAStep;
  if (is_compact(type)) net.tolerance = std::max(net.tolerance, kFp8Tolerance);
  return to_codes(net, net.input(std::move(shape), kFp32, {type == kUint8 ? 0.0 : -130, 260}), type, 1);
}

// With scales that leave its results near 1.
Value multiply(Case& net, ir::Op op, Value x, const ir::Extents& shape, int input_zero = 0,
               float weight_zero = 0) {
  const passes::WeightLayout layout = passes::WeightLayout::of(op, shape).value();
  const std::optional<ir::FloatFormat> format = ir::float_format(net.dtype(x));
  std::vector<int64_t> codes(ir::product(shape));
  for (int64_t& code : codes) {
    code = net.between(-128, 127);
    if (format) code = ir::encode(*format, static_cast<double>(code), /*saturates=*/true);
  }
  passes::CodeProduct product{std::move(op), x, input_zero,
                              ir::Tensor::from(format ? net.dtype(x) : kInt8, shape, codes)};
  for (int64_t filter = 0; filter < layout.filters(); ++filter) {
    const float depth = static_cast<float>(codes.size()) / static_cast<float>(layout.filters());
    product.scales.push_back(static_cast<float>(net.between(50, 150)) * 1e-6F / std::sqrt(depth));
    product.weight_zeros.push_back(weight_zero);
    product.offsets.push_back(static_cast<float>(net.between(-9, 9)) / 10);
  }
  return add_code_product(product, net.graph, [&](ir::Op each, std::vector<Value> inputs) {
    return net.node(std::move(each), std::move(inputs));
  });
}

Value convolve(Case& net, Value x, int64_t filters, const Sliding& sliding, int64_t groups = 1,
               int input_zero = 0, float weight_zero = 0) {
  const ir::Conv conv{net.window(x, sliding), groups};
  ir::Extents shape = conv.window.kernel;
  shape.insert(shape.begin(), {filters, net.shape(x)[1].constant() / groups});
  return multiply(net, conv, x, shape, input_zero, weight_zero);
}

// A residual, an activation and codes again. Or as it is, to show the sums themselves.
void end_layer(Case& net, Value y, DType type, bool requantizes) {
  if (!requantizes) return void(net.output(y));
  const Value skipped = input_codes(net, net.shape(y), type);
  y = net.add(y, net.node(ir::Dequantize{}, {skipped, uniform(net, y, 0.01)}));
  y = to_codes(net, type == kUint8 ? net.relu(y) : net.silu(y), type, 0.021);
  if (is_integer(type)) return void(net.output(y));
  net.tolerance = kRoundedFp8Tolerance;
  net.output(net.node(ir::Dequantize{}, {y, uniform(net, y, 1)}));
}

void write_random_conv(Case& net, DType type, bool is_depthwise) {
  const int rank = is_depthwise ? net.one_of({1, 2, 2}) : net.one_of({1, 2, 2, 2, 3});
  const int64_t groups = is_depthwise ? net.between(2, 70) : net.one_of({1, 1, 1, 1, 2, 3});
  ir::Shape shape{net.between(1, 3), is_depthwise ? groups : groups * net.one_of({1, 3, 16, 24, 35, 144})};
  Sliding sliding{{}, {}, {}, {}};
  for (int axis = 0; axis < rank; ++axis) {
    sliding.kernel.push_back(net.between(1, 4 - rank / 2));
    sliding.strides.push_back(net.one_of({1, 1, 2}));
    sliding.dilations.push_back(net.one_of({1, 1, 1, 2}));
    sliding.before.push_back(net.between(0, 2));
    sliding.after.push_back(net.between(0, 2));
    shape.emplace_back((sliding.kernel.back() - 1) * sliding.dilations.back() +
                       net.between(1, 40 / (rank * rank)));
  }
  const int64_t filters =
      is_depthwise ? groups : groups * net.one_of({net.between(1, 90 / groups), int64_t{32}});
  end_layer(net, convolve(net, input_codes(net, shape, type), filters, sliding, groups), type, net.one_in(2));
}

void write_random_product(Case& net, DType type) {
  const int64_t depth = net.one_of({net.between(1, 70), net.between(200, 600)});
  const Value x =
      input_codes(net, {net.between(1, 2), net.size("rows", {net.between(1, 70), 3}), depth}, type);
  end_layer(net, multiply(net, ir::MatMul{}, x, {depth, net.between(1, 140)}), type, net.one_in(2));
}

DType either_sign(Case& net) { return net.one_of({kInt8, kUint8}); }

SUITE_RANDOM_CASES(Int8Conv, 6) { write_random_conv(net, either_sign(net), /*is_depthwise=*/false); }
SUITE_RANDOM_CASES(Int8Depthwise, 3) { write_random_conv(net, either_sign(net), /*is_depthwise=*/true); }
SUITE_RANDOM_CASES(Int8Product, 3) { write_random_product(net, either_sign(net)); }
SUITE_RANDOM_CASES(Fp8Conv, 2) { write_random_conv(net, kFp8E4M3Fn, /*is_depthwise=*/false); }
SUITE_RANDOM_CASES(Fp8Depthwise, 1) { write_random_conv(net, kFp8E4M3Fn, /*is_depthwise=*/true); }
SUITE_RANDOM_CASES(Fp8Product, 3) { write_random_product(net, kFp8E4M3Fn); }

// Large enough for persistent and paired tiles, and deep enough for a split.
SUITE_CASE(Int8ConvWithManyTiles) {
  end_layer(net, convolve(net, input_codes(net, {4, 128, 60, 56}, kUint8), 128, {}), kUint8, true);
}

SUITE_CASE(Int8ConvDeepAndSmall) {
  end_layer(net, convolve(net, input_codes(net, {1, 512, 7, 7}, kInt8), 72, same(3)), kInt8, true);
}

SUITE_CASE(Fp8ProductDeep) {
  net.output(multiply(net, ir::MatMul{}, input_codes(net, {40, 3072}, kFp8E4M3Fn), {3072, 96}));
}

// Between layers, codes lie channels-last, and are loaded and stored as vectors. One that is off by a step
// moves all that follows.
void write_residual_block(Case& net, DType type) {
  const Value x = input_codes(net, {2, 48, 9, 11}, type);
  const Value inner = to_codes(net, net.relu(convolve(net, x, 32, same(3))), type, 0.02);
  const Value sum =
      net.add(convolve(net, inner, 48, {}), net.node(ir::Dequantize{}, {x, uniform(net, x, 0.01)}));
  net.output(convolve(net, to_codes(net, net.relu(sum), type, 0.03), 48, same(3), 48));
  net.tolerance = is_integer(type) ? 5e-3 : kRoundedFp8Tolerance;
}

// Whole groups of 64 columns let a thread store 16 codes at once.
void write_wide_block(Case& net, DType type) {
  const Value x = to_codes(net, convolve(net, input_codes(net, {3, 32, 21, 23}, type), 192, {}), type, 0.02);
  const Value sum =
      net.add(convolve(net, x, 192, {}), net.node(ir::Dequantize{}, {x, uniform(net, x, 0.01)}));
  net.output(convolve(net, to_codes(net, sum, type, 0.03), 8, {}));
  net.tolerance = is_integer(type) ? 5e-3 : kRoundedFp8Tolerance;
}

SUITE_CASE(Int8WideBlock) { write_wide_block(net, kInt8); }
SUITE_CASE(Fp8WideBlock) { write_wide_block(net, kFp8E4M3Fn); }
SUITE_CASE(Int8ResidualBlock) { write_residual_block(net, kUint8); }
SUITE_CASE(Fp8ResidualBlock) { write_residual_block(net, kFp8E4M3Fn); }

// Two such products overflow 16 bits, and their sum is past the whole numbers of FP32.
SUITE_CASE(Int8ProductsOfTheLargestCodes) {
  constexpr int64_t kDepth = 2049;
  const Value x = net.input({7, kDepth}, kUint8, {254, 255});
  const std::vector<float> lowest(kDepth * 20, -128);
  net.output(
      net.node(ir::MatMul{true}, {x, net.node(ir::Constant{ir::Tensor::from(kInt8, {kDepth, 20}, lowest)})}));
}

SUITE_CASE(Int8ConvWithZeroPoints) {
  const Value x = input_codes(net, {2, 20, net.size("height", {9, 2}), 7}, kUint8);
  net.output(to_codes(net, convolve(net, x, 24, same(3), 1, 101), kUint8, 0.03, 140));
  net.output(to_codes(net, convolve(net, x, 20, same(3, 2), 20, 101, -7), kInt8, 0.03, -11));
  net.output(to_codes(net, convolve(net, x, 9, {}, 1, 101, 5), kInt8, 0.03));
}

// Codes that a step in floats ends with: after a product, a pool and a norm, and as the parts of a concat.
SUITE_CASE(Int8FromFloats) {
  net.match = Match::kWithinAStep;
  const Value x = net.input({2, 16, 9, 10});
  const Value pooled = net.pool(net.relu(net.conv(x, 32, same(3))), ir::PoolKind::kMax, same(3));
  net.output(
      net.concat({to_codes(net, pooled, kUint8, 0.5), to_codes(net, net.conv(x, 16), kUint8, 0.5, 128)}, 1));
  const Value rows = net.input({5, 96});
  const Value centred = net.apply(ir::ScalarOp::kSub, {rows, net.reduce(rows, ir::ReduceKind::kMean, {1})});
  net.output(to_codes(net, centred, kInt8, 0.125));
}

}  // namespace
}  // namespace tenon::test
