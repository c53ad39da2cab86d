// The fused and quantised operators that ONNX Runtime's optimisers write, as the standard ones that they
// stand for. Its attention operators are in ort_attention.cpp.

#include <algorithm>

#include "base/error.h"
#include "import/onnx/operators.h"
#include "import/onnx/quantization.h"

namespace tenon::onnx {
namespace {

using ir::Extents;

Expr wide(const Expr& x) { return x.cast(ir::compute_type(x.dtype())); }

std::optional<Expr> wide(const std::optional<Expr>& x) { return x ? std::optional(wide(*x)) : std::nullopt; }

Expr plus(const Expr& x, const std::optional<Expr>& term) { return term ? x + term->cast(x.dtype()) : x; }

// Moves the axis `from` to the place `to`. Either may count from the end.
Expr moved(const Expr& x, int64_t from, int64_t to) {
  Extents order = axes_between(0, x.rank());
  std::erase(order, to_axis(from, x.rank()));
  order.insert(order.begin() + to_axis(to, x.rank()), to_axis(from, x.rank()));
  return x.transpose(order);
}

// Applies an operation on [N, C, spatial...] to a tensor that may have its channels last.
template <class Operation>
Expr with_channels_first(const Expr& x, bool are_last, const Operation& operation) {
  return are_last ? moved(operation(moved(x, -1, 1)), 1, -1) : operation(x);
}

Expr gelu(Node& node, const Expr& x) { return node.run_as("Gelu", {x})[0]; }

Expr fast_gelu(Node& node) {
  return node.run_as("Gelu", {plus(node.input(0), node.optional_input(1))}, {{"approximate", "tanh"}})[0];
}

Expr bias_split_gelu(Node& node) {
  const Expr x = node.input_of_rank(0, 1) + node.input(1);
  const int64_t last = x.rank() - 1;
  const ir::Dim half = floor_div(x.size(last), 2);
  node.require_equal(half * 2, x.size(last), "an even size on its last axis");
  return x.slice(last, 0, half) * gelu(node, x.slice(last, half, half));
}

// `parameters` are the activation's own, in the order of its attributes.
Expr activated(Node& node, const Expr& x, const std::vector<float>& parameters) {
  const std::string name =
      node.choice("activation", {"", "Relu", "Sigmoid", "Tanh", "Silu", "Softplus", "Softsign", "LeakyRelu",
                                 "Elu", "ThresholdedRelu", "HardSigmoid", "HardSwish", "Clip"});
  const auto parameter = [&](size_t position) {
    if (position < parameters.size()) return parameters[position];
    throw bad_input("its activation {} needs more parameters than the {} given", name, parameters.size());
  };
  if (name.empty()) return x;
  if (name == "Silu") return x * sigmoid(x);
  if (name == "Clip") return clip(x, parameter(0), parameter(1));
  if (name == "HardSigmoid")
    return node.run_as(name, {x}, {{"alpha", parameter(0)}, {"beta", parameter(1)}})[0];
  const bool has_alpha = name == "LeakyRelu" || name == "Elu" || name == "ThresholdedRelu";
  return node.run_as(name, {x}, {{"alpha", has_alpha ? parameter(0) : 0.0F}})[0];
}

Expr fused_conv(Node& node) {
  const Expr y = node.run_as("Conv", {node.input(0), node.input(1), node.optional_input(2)})[0];
  const std::vector parameters =
      node.find<std::vector<float>>("activation_params").value_or(std::vector<float>());
  return activated(node, plus(y, node.optional_input(3)), parameters);
}

Expr nhwc_conv(Node& node) {
  return with_channels_first(node.input(0), true, [&](const Expr& x) {
    return node.run_as("Conv", {x, moved(node.input(1), -1, 1), node.optional_input(2)})[0];
  });
}

Expr fused_gemm(Node& node) {
  std::vector<float> parameters;
  for (const char* name : {"activation_alpha", "activation_beta"}) {
    if (const std::optional<float> value = node.find<float>(name)) parameters.push_back(*value);
  }
  const Expr y = node.run_as("Gemm", {node.input(0), node.input(1), node.optional_input(2)})[0];
  return activated(node, y, parameters);
}

Expr fused_matmul(Node& node) {
  const auto operand = [&](size_t position, const std::string& letter) {
    const Expr x =
        node.flag("transBatch" + letter) ? moved(node.input(position), 0, -2) : node.input(position);
    return node.flag("trans" + letter) && x.rank() > 1 ? moved(x, -1, -2) : x;
  };
  const Expr product = node.run_as("MatMul", {operand(0, "A"), operand(1, "B")})[0];
  const double alpha = node.real("alpha", 1);
  return alpha == 1 ? product : product * alpha;
}

Expr group_norm(Node& node, const Expr& input) {
  const int64_t activation = node.required<int64_t>("activation");
  if (activation != 0 && activation != 1)
    throw bad_input("attribute 'activation' must be 0 or 1, but is {}", activation);
  const Expr y = with_channels_first(input, node.flag("channels_last", true), [&](const Expr& x) {
    return node.run_as("GroupNormalization", {x, node.input(1), node.input(2)},
                       {{"num_groups", node.positive("groups")}})[0];
  });
  return activation == 1 ? y * sigmoid(y) : y;
}

std::vector<Expr> skip_group_norm(Node& node) {
  const Expr x = node.input_of_rank(0, 2);
  const int64_t channel_axis = node.flag("channels_last", true) ? x.rank() - 1 : 1;
  Expr skip = node.input(3);
  if (skip.rank() == 2) {
    ir::Shape shape(x.rank(), 1);
    shape[0] = skip.size(0);
    shape[channel_axis] = skip.size(1);
    skip = skip.reshape(shape);
  }
  const std::optional<Expr> bias = node.optional_input(4);
  const Expr sum =
      plus(plus(wide(x), skip), bias ? std::optional(bias->along(channel_axis, x.rank())) : bias);
  return {group_norm(node, sum).cast(x.dtype()), sum.cast(x.dtype())};
}

// The result and the inverse of the root mean square.
std::vector<Expr> simplified_norm(Node& node, const Expr& x, const Expr& scale, int64_t axis, float epsilon) {
  const Extents axes = axes_between(to_axis(axis, x.rank()), x.rank());
  return {node.run_as("RMSNormalization", {x, scale}, {{"axis", axis}, {"epsilon", epsilon}})[0],
          1 / sqrt((wide(x) * wide(x)).reduce(ir::ReduceKind::kMean, axes) + epsilon)};
}

std::vector<Expr> simplified_layer_norm(Node& node) {
  return simplified_norm(node, node.input(0), node.input(1), node.integer("axis", -1),
                         node.find<float>("epsilon").value_or(1e-5F));
}

float bert_epsilon(Node& node) { return node.find<float>("epsilon").value_or(1e-12F); }

// The result, the mean and the inverse deviation.
std::vector<Expr> layer_norm(Node& node, const Expr& x, size_t scale_position) {
  return node.run_as("LayerNormalization",
                     {x, wide(node.input(scale_position)), wide(node.optional_input(scale_position + 1))},
                     {{"epsilon", bert_epsilon(node)}});
}

std::vector<Expr> skip_layer_norm(Node& node) {
  const DType dtype = node.input(0).dtype();
  const Expr sum = plus(plus(wide(node.input(0)), node.input(1)), node.optional_input(4));
  const std::vector<Expr> results = layer_norm(node, sum, 2);
  return {results[0].cast(dtype), results[1], results[2], sum.cast(dtype)};
}

std::vector<Expr> skip_simplified_layer_norm(Node& node) {
  const DType dtype = node.input(0).dtype();
  const Expr sum = plus(plus(wide(node.input(0)), node.input(1)), node.optional_input(3));
  const std::vector<Expr> results = simplified_norm(node, sum, wide(node.input(2)), -1, bert_epsilon(node));
  return {results[0].cast(dtype), sum.scalar(0).broadcast(results[1].shape()), results[1], sum.cast(dtype)};
}

std::vector<Expr> embed_layer_norm(Node& node) {
  const Expr ids = node.input_of_rank(0, 2);
  const DType dtype = node.input(2).dtype();
  const Expr positions = node.optional_input(8).value_or(iota(node.emitter(), ids.size(1)));
  Expr sum = plus(wide(node.input(2).gather(0, ids)), node.input(3).gather(0, positions));
  if (node.optional_input(1) || node.optional_input(4))
    sum = plus(sum, node.input(4).gather(0, node.input(1)));
  node.ignore({"mask_index_type"});  // It only says whether the second output is there.
  const Expr mask = node.optional_input(7).value_or(ids.scalar(0).broadcast(ids.shape()));
  const Expr lengths = equal(mask, 1).cast(DType::kInt32).reduce(ir::ReduceKind::kSum, {1}).squeeze({1});
  return {layer_norm(node, sum, 5)[0].cast(dtype), lengths, sum.cast(dtype)};
}

// The standard operator `op` on the first `operands` inputs, each of which has its scale and zero point.
Expr quantized(Node& node, std::string_view op, size_t operands = 1) {
  std::vector<std::optional<Expr>> inputs;
  while (inputs.size() < operands) inputs.emplace_back(real_input(node, 3 * inputs.size()));
  return quantized_result(node, node.run_as(op, inputs)[0], 3 * operands, node.input(0).dtype());
}

Expr quantized_pool(Node& node, std::string_view op) {
  const Expr y = with_channels_first(real_input(node, 0), node.flag("channels_last"),
                                     [&](const Expr& x) { return node.run_as(op, {x})[0]; });
  return quantized_result(node, y, 3, node.input(0).dtype());
}

Expr quantized_mean(Node& node) {
  const Extents axes = node.required<Extents>("axes");
  const Expr list = constant(node.emitter(), ir::Tensor::from(DType::kInt64, {std::ssize(axes)}, axes));
  return quantized_result(node, node.run_as("ReduceMean", {real_input(node, 0), list})[0], 3,
                          node.input(0).dtype());
}

Expr quantized_softmax(Node& node) {
  const Expr x = real_input(node, 0);
  const int64_t axis = to_axis(node.integer("axis", -1), x.rank());
  const Expr rows = node.required<int64_t>("opset") < 13 ? x.merge(axis, x.rank()) : x;
  return quantized_result(node, rows.apply(ir::Softmax{axis}).reshape(x.shape()), 3, node.input(0).dtype());
}

Expr quantized_concat(Node& node) {
  std::vector<std::optional<Expr>> parts{real_input(node, 2)};
  for (size_t next = 5; node.optional_input(next); next += 3) parts.emplace_back(real_input(node, next));
  return quantized_result(node, node.run_as("Concat", parts)[0], 0, node.input(2).dtype());
}

Expr quantized_where(Node& node) {
  const Expr chosen = where(node.input(0), real_input(node, 1), real_input(node, 4));
  return quantized_result(node, chosen, 7, node.input(1).dtype());
}

Expr quantized_gemm(Node& node) {
  const Expr b = real_input(node, 3, node.flag("transB") ? 0 : 1);
  std::optional<Expr> bias = node.optional_input(6);
  if (bias) bias = bias->cast(DType::kFp32) * (node.input(1) * node.input(4) * node.real("alpha", 1));
  const Expr y = node.run_as("Gemm", {real_input(node, 0), b, bias})[0];
  return node.optional_input(7) ? quantized_result(node, y, 7, node.input(0).dtype()) : y;
}

Expr quantized_conv_in_any_layout(Node& node) {
  return with_channels_first(node.input(0), node.flag("channels_last"),
                             [&](const Expr& x) { return quantized_conv(node, x); });
}

Expr dynamic_quantize_matmul(Node& node) {
  const std::vector<Expr> a = node.run_as("DynamicQuantizeLinear", {node.input(0)});
  return plus(node.run_as("MatMul", {dequantize(a[0], {a[1], a[2]}), real_input(node, 1, -1)})[0],
              node.optional_input(4));
}

Expr matmul_integer_to_float(Node& node) {
  const auto operand = [&](size_t position) {
    const Scaling scaling{node.input(position + 2), node.optional_input(position + 4)};
    return dequantize(node.input(position), scaling);
  };
  return plus(node.run_as("MatMul", {operand(0), operand(1)})[0], node.optional_input(6));
}

}  // namespace

std::vector<Operator> ort_fusions() {
  constexpr Arithmetic kWide = Arithmetic::kWide;
  return {
      {"com.microsoft.BiasAdd", [](Node& node) { return node.input(0) + node.input(1) + node.input(2); },
       kWide},
      {"com.microsoft.BiasGelu", [](Node& node) { return gelu(node, node.input(0) + node.input(1)); }, kWide},
      {"com.microsoft.BiasSplitGelu", bias_split_gelu, kWide},
      {"com.microsoft.EmbedLayerNormalization", embed_layer_norm},
      {"com.microsoft.FastGelu", fast_gelu, kWide},
      {"com.microsoft.FusedConv", fused_conv},
      {"com.microsoft.FusedGemm", fused_gemm},
      {"com.microsoft.FusedMatMul", fused_matmul},
      {"com.microsoft.Gelu", [](Node& node) { return gelu(node, node.input(0)); }, kWide},
      {"com.microsoft.GroupNorm", [](Node& node) { return group_norm(node, node.input(0)); }, kWide},
      {"com.microsoft.NhwcConv", nhwc_conv},
      {"com.microsoft.QuickGelu",
       [](Node& node) { return node.input(0) * sigmoid(node.input(0) * node.real("alpha", 1.702F)); }, kWide},
      {"com.microsoft.SkipGroupNorm", skip_group_norm},
      {"com.microsoft.SkipLayerNormalization", skip_layer_norm},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_simplified_layer_norm},
      {"SimplifiedLayerNormalization", simplified_layer_norm},

      {"com.microsoft.DequantizeLinear",
       [](Node& node) {
         return node.run_as("DequantizeLinear", {node.input(0), node.input(1), node.optional_input(2)})[0];
       }},
      {"com.microsoft.DynamicQuantizeMatMul", dynamic_quantize_matmul},
      {"com.microsoft.MatMulIntegerToFloat", matmul_integer_to_float},
      {"com.microsoft.QGemm", quantized_gemm},
      {"com.microsoft.QLinearAdd", [](Node& node) { return quantized(node, "Add", 2); }},
      {"com.microsoft.QLinearAveragePool", [](Node& node) { return quantized_pool(node, "AveragePool"); }},
      {"com.microsoft.QLinearConcat", quantized_concat},
      {"com.microsoft.QLinearConv", quantized_conv_in_any_layout},
      {"com.microsoft.QLinearGlobalAveragePool",
       [](Node& node) { return quantized_pool(node, "GlobalAveragePool"); }},
      {"com.microsoft.QLinearLeakyRelu", [](Node& node) { return quantized(node, "LeakyRelu"); }},
      {"com.microsoft.QLinearMul", [](Node& node) { return quantized(node, "Mul", 2); }},
      {"com.microsoft.QLinearReduceMean", quantized_mean},
      {"com.microsoft.QLinearSigmoid", [](Node& node) { return quantized(node, "Sigmoid"); }},
      {"com.microsoft.QLinearSoftmax", quantized_softmax},
      {"com.microsoft.QLinearWhere", quantized_where},
      {"com.microsoft.QuantizeLinear",
       [](Node& node) {
         return node.run_as("QuantizeLinear", {node.input(0), node.input(1), node.optional_input(2)})[0];
       }},
  };
}

}  // namespace tenon::onnx
