// The quantised operators of the default domain. Those with scales are a float operator between a Dequantize
// and a Quantize.

#include "import/onnx/quantization.h"

#include "base/error.h"
#include "import/onnx/operators.h"

namespace tenon::onnx {
namespace {

using ir::Dim;
using ir::ReduceKind;

// A scale or a zero point, ready to combine with `x`.
Expr placed(const Expr& values, const Expr& x, int64_t axis) {
  if (ir::product(values.shape()) == 1) return values.reshape({});
  if (values.rank() > 1) return values;
  const int64_t along = to_axis(axis, x.rank());
  return values.with_sizes({x.size(along)}, "a scale and zero point for each slice").along(along, x.rank());
}

Expr apply_scaled(ir::Op op, const Expr& x, const Scaling& scaling) {
  const auto fitted = [&](const Expr& values) {
    ir::Shape sizes = values.with_rank(x.rank()).shape();
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (sizes[axis] != 1) sizes[axis] = x.size(axis);
    }
    return values.with_rank(x.rank()).with_sizes(sizes, "a scale and zero point that fit its input");
  };
  std::vector<Expr> others{fitted(scaling.scale)};
  if (scaling.zero) others.push_back(fitted(*scaling.zero));
  return x.apply(std::move(op), others);
}

// The attribute is a TensorProto.DataType, where 0 stands for none.
std::optional<DType> type_attribute(Node& node, std::string_view name) {
  const int64_t code = node.integer(name, 0);
  return code == 0 ? std::nullopt : std::optional(to_dtype(code));
}

// Calls `convert(x, scaling)` per tensor, per axis or in blocks. It computes in the type that the attribute
// `precision` gives, or else in that of the scale.
template <class Convert>
Expr convert_linearly(Node& node, std::string_view precision, const Convert& convert) {
  const Expr x = node.input(0);
  const Expr stored = uncompacted(node.input(1));
  const Expr scale = stored.cast(
      type_attribute(node, precision).value_or(is_float(stored.dtype()) ? stored.dtype() : DType::kFp64));
  const std::optional<Expr> zero = node.optional_input(2);
  const auto arranged = [&](const auto& arrange) {
    return Scaling{arrange(scale), zero ? std::optional(arrange(*zero)) : std::nullopt};
  };
  const int64_t given_axis = node.integer("axis", 1);
  const int64_t block = node.integer("block_size", 0);
  if (block < 0) throw bad_input("attribute 'block_size' must not be negative, but is {}", block);
  if (block == 0 || ir::product(scale.shape()) == 1) {
    if (scale.rank() > 1 && ir::product(scale.shape()) != 1)
      throw bad_input("without a block_size it needs one scale or a vector of them, but was given {}", scale);
    return convert(x, arranged([&](const Expr& values) { return placed(values, x, given_axis); }));
  }

  const int64_t axis = to_axis(given_axis, x.rank());
  const Dim blocks = ceil_div(x.size(axis), block);
  ir::Shape shape = x.shape();
  shape[axis] = blocks;
  const auto by_block = [&](const Expr& values) {
    return values.with_sizes(shape, "a scale and zero point for each block").split(axis, {blocks, 1});
  };
  if (x.size(axis).is_multiple_of(block))
    return convert(x.split(axis, {blocks, block}), arranged(by_block)).reshape(x.shape());
  const auto by_element = [&](const Expr& values) {
    return by_block(values).stretch(axis + 1, block).merge(axis, axis + 2).slice(axis, 0, x.size(axis));
  };
  return convert(x, arranged(by_element));
}

Expr quantize_linear(Node& node) {
  const std::optional<Expr> zero = node.optional_input(2);
  const DType to = type_attribute(node, "output_dtype").value_or(zero ? zero->dtype() : DType::kUint8);
  const bool saturates = node.flag("saturate", true);
  return convert_linearly(node, "precision", [&](const Expr& x, const Scaling& scaling) {
    return quantize(x, scaling, to, saturates);
  });
}

std::vector<Expr> dynamic_quantize_linear(Node& node) {
  const Expr x = node.input(0);
  const ir::Extents axes = axes_between(0, x.rank());
  const Expr low = minimum(x.reduce(ReduceKind::kMin, axes), 0).reshape({});
  const Expr high = maximum(x.reduce(ReduceKind::kMax, axes), 0).reshape({});
  const Expr scale = where(equal(low, high), 1, (high - low) / 255);
  const Expr zero = quantize(-low, {scale}, DType::kUint8);
  return {quantize(x, {scale, zero}, DType::kUint8), scale, zero};
}

Expr quantized_matmul(Node& node) {
  const Expr product = node.run_as("MatMul", {real_input(node, 0, -2), real_input(node, 3, -1)})[0];
  return quantized_result(node, product, 6, DType::kUint8);
}

// An input less its zero point, which is two places on.
Expr centred(Node& node, size_t position, int64_t axis, DType dtype) {
  const Expr x = node.input(position).cast(dtype);
  const std::optional<Expr> zero = node.optional_input(position + 2);
  return zero ? x - placed(*zero, x, axis).cast(dtype) : x;
}

Expr matmul_integer(Node& node) {
  return node.run_as("MatMul", {centred(node, 0, -2, DType::kInt32), centred(node, 1, -1, DType::kInt32)})[0];
}

// FP64 holds every sum of products of bytes exactly.
Expr conv_integer(Node& node) {
  const Expr sums =
      node.run_as("Conv", {centred(node, 0, 1, DType::kFp64), centred(node, 1, 0, DType::kFp64)})[0];
  return sums.cast(DType::kInt32);
}

}  // namespace

Scaling read_scaling(Node& node, size_t position, const Expr& x, int64_t axis) {
  const std::optional<Expr> zero = node.optional_input(position + 1);
  return {placed(node.input(position).cast(DType::kFp32), x, axis),
          zero ? std::optional(placed(*zero, x, axis)) : std::nullopt};
}

Scaling read_scaling(Node& node, size_t position) {
  const std::optional<Expr> zero = node.optional_input(position + 1);
  return {node.input(position).cast(DType::kFp32).reshape({}),
          zero ? std::optional(zero->reshape({})) : std::nullopt};
}

Expr quantize(const Expr& x, const Scaling& scaling, DType to, bool saturates) {
  return apply_scaled(ir::Quantize{to, saturates}, x.cast(scaling.scale.dtype()), scaling);
}

Expr dequantize(const Expr& x, const Scaling& scaling) { return apply_scaled(ir::Dequantize{}, x, scaling); }

Expr real_input(Node& node, size_t position) {
  return dequantize(node.input(position), read_scaling(node, position + 1));
}

Expr real_input(Node& node, size_t position, int64_t axis) {
  const Expr x = node.input(position);
  return dequantize(x, read_scaling(node, position + 1, x, axis));
}

Expr quantized_result(Node& node, const Expr& y, size_t position, DType otherwise) {
  const Scaling scaling = read_scaling(node, position);
  return quantize(y, scaling, scaling.zero ? scaling.zero->dtype() : otherwise);
}

Expr quantized_conv(Node& node, const Expr& x) {
  const Scaling scaling = read_scaling(node, 1);
  std::optional<Expr> bias = node.optional_input(8);
  if (bias) bias = dequantize(*bias, {scaling.scale * placed(node.input(4), *bias, 0)});
  const Expr y = node.run_as("Conv", {dequantize(x, scaling), real_input(node, 3, 0), bias})[0];
  return quantized_result(node, y, 6, x.dtype());
}

Expr uncompacted(const Expr& x) {
  if (!is_compact(x.dtype())) return x;
  return dequantize(x, {constant(x.emitter(), ir::Tensor::from<float>(DType::kFp32, {}, {1}))});
}

std::vector<Operator> quantization() {
  return {
      {"ConvInteger", conv_integer},
      {"DequantizeLinear", [](Node& node) { return convert_linearly(node, "output_dtype", dequantize); }},
      {"DynamicQuantizeLinear", dynamic_quantize_linear},
      {"MatMulInteger", matmul_integer},
      {"QLinearConv", [](Node& node) { return quantized_conv(node, node.input(0)); }},
      {"QLinearMatMul", quantized_matmul},
      {"QuantizeLinear", quantize_linear},
  };
}

}  // namespace tenon::onnx
