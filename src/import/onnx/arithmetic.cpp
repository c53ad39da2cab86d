// Elementwise arithmetic, logic and conversions.

#include <limits>

#include "import/onnx/operators.h"

namespace tenon::onnx {
namespace {

using ir::ScalarOp;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <ScalarOp Op>
Expr unary(Node& node) {
  return elementwise(Op, {node.input(0)});
}

template <ScalarOp Op>
Expr binary(Node& node) {
  return elementwise(Op, node.input(0), node.input(1));
}

template <ScalarOp Op>
Expr variadic(Node& node) {
  const std::vector<Expr> inputs = node.all_inputs();
  Expr result = inputs.front();
  for (size_t next = 1; next < inputs.size(); ++next) result = elementwise(Op, result, inputs[next]);
  return result;
}

Expr mean(Node& node) {
  return variadic<ScalarOp::kAdd>(node) / static_cast<double>(node.all_inputs().size());
}

Expr modulo(Node& node) {
  const Expr divisor = node.input(1);
  const Expr remainder = node.input(0) % divisor;
  if (node.flag("fmod")) return remainder;
  const Expr has_wrong_sign = ((remainder < 0) & (divisor > 0)) | ((remainder > 0) & (divisor < 0));
  return where(has_wrong_sign, remainder + divisor, remainder);
}

Expr power(Node& node) {
  const Expr base = node.input(0);
  const Expr exponent = node.input(1);
  const std::optional<ir::Tensor> known = node.emitter().known_tensor(exponent.value());
  if (known && known->size() == 1 && exponent.rank() <= base.rank()) {
    if (known->to_vector<double>()[0] == 2) return base * base;
    if (known->to_vector<double>()[0] == 3) return base * base * base;
  }
  if (is_float(base.dtype())) return pow(base, exponent.cast(base.dtype()));
  const Expr result = pow(base.cast(DType::kFp64), exponent.cast(DType::kFp64));
  // A whole power that is one bit short must not be truncated.
  return is_float(exponent.dtype()) ? result : elementwise(ScalarOp::kRound, {result});
}

Expr sign(Node& node) {
  const Expr x = node.input(0);
  return where(x > 0, 1, where(x < 0, -1, x));
}

Expr hyperbolic_cosine(const Expr& x) {
  // Halving the exponent keeps the last finite results from overflowing on the way.
  const Expr root = exp(abs(x) * 0.5);
  return root * 0.5 * root + 0.5 / root / root;
}

Expr is_infinite(Node& node) {
  const Expr x = node.input(0);
  // Nothing equals NaN.
  const double nothing = std::numeric_limits<double>::quiet_NaN();
  return equal(x, node.flag("detect_positive", true) ? kInfinity : nothing) |
         equal(x, node.flag("detect_negative", true) ? -kInfinity : nothing);
}

Expr clip_to_bounds(Node& node) {
  Expr x = node.input(0);
  const auto bound = [&](size_t position, std::string_view name) -> std::optional<Expr> {
    if (node.opset() >= 11) return node.optional_input(position);
    const std::optional<float> value = node.find<float>(name);
    return value ? std::optional(x.scalar(*value)) : std::nullopt;
  };
  if (const std::optional<Expr> low = bound(1, "min")) x = maximum(x, low->reshape({}));
  if (const std::optional<Expr> high = bound(2, "max")) x = minimum(x, high->reshape({}));
  return x;
}

Expr cast(Node& node, DType to) {
  node.ignore({"saturate", "round_mode"});  // They apply to 8-bit floats only.
  return node.input(0).cast(to);
}

}  // namespace

std::vector<Operator> arithmetic() {
  return {
      {"Abs", unary<ScalarOp::kAbs>},
      {"Add", binary<ScalarOp::kAdd>},
      {"And", binary<ScalarOp::kAnd>},
      {"Cast", [](Node& node) { return cast(node, to_dtype(node.required<int64_t>("to"))); }},
      {"CastLike", [](Node& node) { return cast(node, node.input(1).dtype()); }},
      {"Ceil", unary<ScalarOp::kCeil>},
      {"Clip", clip_to_bounds},
      {"Cos", unary<ScalarOp::kCos>},
      {"Cosh", [](Node& node) { return hyperbolic_cosine(node.input(0)); }, Arithmetic::kWide},
      {"Div", binary<ScalarOp::kDiv>},
      {"Equal", binary<ScalarOp::kEqual>},
      {"Erf", unary<ScalarOp::kErf>},
      {"Exp", unary<ScalarOp::kExp>},
      {"Floor", unary<ScalarOp::kFloor>},
      {"Greater", [](Node& node) { return node.input(0) > node.input(1); }},
      {"GreaterOrEqual", [](Node& node) { return node.input(0) >= node.input(1); }},
      {"IsInf", is_infinite},
      {"IsNaN", [](Node& node) { return !equal(node.input(0), node.input(0)); }},
      {"Less", binary<ScalarOp::kLess>},
      {"LessOrEqual", binary<ScalarOp::kLessOrEqual>},
      {"Log", unary<ScalarOp::kLog>},
      {"Max", variadic<ScalarOp::kMax>},
      {"Mean", mean, Arithmetic::kWide},
      {"Min", variadic<ScalarOp::kMin>},
      {"Mod", modulo},
      {"Mul", binary<ScalarOp::kMul>},
      {"Neg", unary<ScalarOp::kNeg>},
      {"Not", unary<ScalarOp::kNot>},
      {"Or", binary<ScalarOp::kOr>},
      {"Pow", power, Arithmetic::kWide},
      {"Reciprocal", [](Node& node) { return 1 / node.input(0); }},
      {"Round", unary<ScalarOp::kRound>},
      {"Sign", sign},
      {"Sin", unary<ScalarOp::kSin>},
      {"Sinh", [](Node& node) { return tanh(node.input(0)) * hyperbolic_cosine(node.input(0)); },
       Arithmetic::kWide},
      {"Sqrt", unary<ScalarOp::kSqrt>},
      {"Sub", binary<ScalarOp::kSub>},
      {"Sum", variadic<ScalarOp::kAdd>},
      {"Tan", [](Node& node) { return sin(node.input(0)) / cos(node.input(0)); }, Arithmetic::kWide},
      {"Where", [](Node& node) { return where(node.input(0), node.input(1), node.input(2)); }},
      {"Xor", [](Node& node) { return !equal(node.input(0), node.input(1)); }},
  };
}

}  // namespace tenon::onnx
