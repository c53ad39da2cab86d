// Elementwise arithmetic and logic.

#include <limits>

#include "import/onnx/operators.h"

namespace tenon::onnx {
namespace {

using ir::ScalarOp;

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
  const DType common = is_float(exponent.dtype()) ? DType::kFp64 : DType::kInt64;
  return pow(base.cast(common), exponent.cast(common));
}

Expr bit_shift(Node& node) {
  node.required<std::string>("direction");
  const bool is_left = node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return elementwise(is_left ? ScalarOp::kShiftLeft : ScalarOp::kShiftRight, node.input(0), node.input(1));
}

Expr sign(Node& node) {
  const Expr x = node.input(0);
  return where(x > 0, 1, where(x < 0, -1, x));
}

Expr clip_to_bounds(Node& node) {
  Expr x = node.input(0);
  const auto bound = [&](size_t position, std::string_view name, float fallback) {
    return node.opset() >= 11 ? node.optional_input(position) : x.scalar(node.real(name, fallback));
  };
  constexpr float kLargest = std::numeric_limits<float>::max();
  if (const std::optional<Expr> low = bound(1, "min", -kLargest)) x = maximum(x, low->reshape({}));
  if (const std::optional<Expr> high = bound(2, "max", kLargest)) x = minimum(x, high->reshape({}));
  return x;
}

}  // namespace

std::vector<Operator> arithmetic() {
  return {
      {"Abs", unary<ScalarOp::kAbs>},
      {"Acos", unary<ScalarOp::kAcos>},
      {"Acosh", unary<ScalarOp::kAcosh>},
      {"Add", binary<ScalarOp::kAdd>},
      {"And", binary<ScalarOp::kAnd>},
      {"Asin", unary<ScalarOp::kAsin>},
      {"Asinh", unary<ScalarOp::kAsinh>},
      {"Atan", unary<ScalarOp::kAtan>},
      {"Atanh", unary<ScalarOp::kAtanh>},
      {"BitShift", bit_shift},
      {"BitwiseAnd", binary<ScalarOp::kAnd>},
      {"BitwiseNot", [](Node& node) { return -node.input(0) - 1; }},
      {"BitwiseOr", binary<ScalarOp::kOr>},
      {"BitwiseXor", binary<ScalarOp::kXor>},
      {"Ceil", unary<ScalarOp::kCeil>},
      {"Clip", clip_to_bounds},
      {"Cos", unary<ScalarOp::kCos>},
      {"Cosh", unary<ScalarOp::kCosh>},
      {"Div", binary<ScalarOp::kDiv>},
      {"Equal", binary<ScalarOp::kEqual>},
      {"Erf", unary<ScalarOp::kErf>},
      {"Exp", unary<ScalarOp::kExp>},
      {"Expm1", unary<ScalarOp::kExpm1>},
      {"Floor", unary<ScalarOp::kFloor>},
      {"Greater", [](Node& node) { return node.input(0) > node.input(1); }},
      {"GreaterOrEqual", [](Node& node) { return node.input(0) >= node.input(1); }},
      {"Less", binary<ScalarOp::kLess>},
      {"LessOrEqual", binary<ScalarOp::kLessOrEqual>},
      {"Log", unary<ScalarOp::kLog>},
      {"Log1p", unary<ScalarOp::kLog1p>},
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
      {"Sinh", unary<ScalarOp::kSinh>},
      {"Sqrt", unary<ScalarOp::kSqrt>},
      {"Sub", binary<ScalarOp::kSub>},
      {"Sum", variadic<ScalarOp::kAdd>},
      {"Tan", unary<ScalarOp::kTan>},
      {"Where", [](Node& node) { return where(node.input(0), node.input(1), node.input(2)); }},
      {"Xor", binary<ScalarOp::kXor>},
  };
}

}  // namespace tenon::onnx
