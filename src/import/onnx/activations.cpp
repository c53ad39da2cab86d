#include <algorithm>
#include <cmath>
#include <numbers>

#include "import/onnx/operators.h"

namespace tenon::onnx {
namespace {

Expr leaky(const Expr& x, const Operand& slope) { return where(x < 0, x * slope, x); }

Expr elu(const Expr& x, double alpha) { return where(x < 0, (exp(x) - 1) * alpha, x); }

Expr hard_sigmoid(const Expr& x, double alpha, double beta) { return clip(x * alpha + beta, 0, 1); }

// This form cannot overflow.
Expr softplus(const Expr& x) { return maximum(x, 0) + elementwise(ir::ScalarOp::kLog1p, {exp(-abs(x))}); }

Expr prelu(Node& node) {
  const Expr x = node.input(0);
  const Expr slope = node.input(1);
  const bool is_per_channel = node.opset() < 7 && slope.rank() == 1 && x.rank() > 1;
  return leaky(x, is_per_channel ? slope.along(1, x.rank()) : slope);
}

Expr selu(Node& node) {
  return elu(node.input(0), node.real("alpha", 1.67326319F)) * node.real("gamma", 1.05070102F);
}

Expr celu(Node& node) {
  const Expr x = node.input(0);
  const double alpha = node.real("alpha", 1);
  return maximum(x, 0) + minimum((exp(x / alpha) - 1) * alpha, 0);
}

Expr gelu(Node& node) {
  const Expr x = node.input(0);
  if (node.choice("approximate", {"none", "tanh"}) == "none") return x * 0.5 * (1 + erf(x * std::sqrt(0.5)));
  return x * 0.5 * (1 + tanh((x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi)));
}

Expr swish(Node& node) { return node.input(0) * sigmoid(node.input(0) * node.real("alpha", 1)); }

template <Operator::OneResult Gate>
Expr gated(Node& node) {
  return Gate(node) * node.input(1).with_sizes(node.input(0).shape(), "inputs of one shape");
}

Expr shrink(Node& node) {
  const Expr x = is_float(node.input(0).dtype()) ? node.input(0) : node.input(0).cast(DType::kFp64);
  const double bias = node.real("bias", 0);
  const double limit = node.real("lambd", 0.5);
  return where(x < -limit, x + bias, where(x > limit, x - bias, 0));
}

Expr softmax(Node& node, bool logarithm) {
  const Expr x = node.input(0);
  const int64_t axis = to_axis(node.integer("axis", node.opset() < 13 ? 1 : -1), x.rank());
  // Before opset 13, a row takes in all the axes from `axis` on.
  ir::Shape rows = x.shape();
  if (const ir::Dim length = ir::product(std::span(rows).subspan(axis));
      node.opset() < 13 && length != rows[axis]) {
    rows.resize(axis);
    rows.push_back(length);
  }
  return x.reshape(rows).apply(ir::Softmax{axis, logarithm}).reshape(x.shape());
}

}  // namespace

std::vector<Operator> activations() {
  constexpr Arithmetic kWide = Arithmetic::kWide;
  return {
      {"Celu", celu, kWide},
      {"Elu", [](Node& node) { return elu(node.input(0), node.real("alpha", 1)); }, kWide},
      {"GeGLU", gated<gelu>, kWide},
      {"Gelu", gelu, kWide},
      {"HardSigmoid",
       [](Node& node) {
         return hard_sigmoid(node.input(0), node.real("alpha", 0.2F), node.real("beta", 0.5));
       },
       kWide},
      {"HardSwish", [](Node& node) { return node.input(0) * hard_sigmoid(node.input(0), 1.0 / 6, 0.5); },
       kWide},
      {"LeakyRelu", [](Node& node) { return leaky(node.input(0), node.real("alpha", 0.01F)); }},
      {"LogSoftmax", [](Node& node) { return softmax(node, true); }},
      {"Mish", [](Node& node) { return node.input(0) * tanh(softplus(node.input(0))); }, kWide},
      {"PRelu", prelu},
      {"Relu", [](Node& node) { return maximum(node.input(0), 0); }},
      {"Selu", selu, kWide},
      {"Shrink", shrink, kWide},
      {"Sigmoid", [](Node& node) { return sigmoid(node.input(0)); }},
      {"Softmax", [](Node& node) { return softmax(node, false); }},
      {"Softplus", [](Node& node) { return softplus(node.input(0)); }, kWide},
      {"Softsign", [](Node& node) { return node.input(0) / (1 + abs(node.input(0))); }, kWide},
      {"SwiGLU", gated<swish>, kWide},
      {"Swish", swish, kWide},
      {"Tanh", [](Node& node) { return tanh(node.input(0)); }},
      {"ThresholdedRelu",
       [](Node& node) { return where(node.input(0) > node.real("alpha", 1), node.input(0), 0); }, kWide},
  };
}

}  // namespace tenon::onnx
