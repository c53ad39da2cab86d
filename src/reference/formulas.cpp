#include "reference/formulas.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "reference/interpreter.h"

namespace tenon::reference {
namespace {

using ir::Dim;
using ir::ScalarOp;
using Formulas = std::vector<Dim>;

template <class... Ops>
bool is_one_of(const ir::Op& op) {
  return (std::holds_alternative<Ops>(op) || ...);
}

template <class T>
bool has_symbols(const T& member) {
  if constexpr (std::is_same_v<T, Dim>) {
    return !member.is_constant();
  } else if constexpr (std::is_same_v<T, ir::Shape>) {
    return !ir::is_static(member);
  } else if constexpr (std::is_same_v<T, ir::Subgraph>) {
    return true;
  } else if constexpr (HasFields<T>) {
    return std::apply([](const auto&... fields) { return (has_symbols(fields) || ...); }, member.fields());
  } else {
    return false;
  }
}

// Runs an op that only moves elements on their serial numbers, to see where each one ends up.
std::optional<Formulas> move_elements(const ir::Op& op, std::span<const ir::Sizes> operands) {
  Formulas all;
  std::vector<ir::Tensor> numbers;
  for (const ir::Sizes& operand : operands) {
    std::vector<int64_t> values(operand.values.size());
    if (is_one_of<ir::Gather>(op) && !numbers.empty()) {
      if (!ir::is_static(operand.values)) return std::nullopt;
      values = ir::evaluate(operand.values);
    } else {
      std::iota(values.begin(), values.end(), std::ssize(all));
      all.insert(all.end(), operand.values.begin(), operand.values.end());
    }
    numbers.push_back(ir::Tensor::from(DType::kInt64, operand.shape, values));
  }
  ThreadPool this_thread(1);
  Formulas moved;
  for (const int64_t number : evaluate(op, numbers, {}, this_thread).front().to_vector<int64_t>()) {
    moved.push_back(all[number]);
  }
  return moved;
}

std::optional<Dim> truncated_quotient(const Dim& a, const Dim& b) {
  if (!known_nonnegative(b)) return std::nullopt;
  if (const Dim quotient = floor_div(a, b); quotient * b == a) return quotient;
  return floor_div(max(a, 0), b) - floor_div(max(-a, 0), b);
}

std::optional<Dim> apply(ScalarOp op, DType dtype, const Formulas& arguments) {
  const Dim& a = arguments.front();
  const Dim& b = arguments.back();
  switch (op) {
    case ScalarOp::kFloor:
    case ScalarOp::kCeil:
    case ScalarOp::kRound: return a;
    case ScalarOp::kNeg: return -a;
    case ScalarOp::kAbs: return max(a, -a);
    case ScalarOp::kNot: return 1 - a;
    case ScalarOp::kAdd: return a + b;
    case ScalarOp::kSub: return a - b;
    case ScalarOp::kAnd: return dtype == DType::kBool ? std::optional(a * b) : std::nullopt;
    case ScalarOp::kMul: return a * b;
    case ScalarOp::kMin: return min(a, b);
    case ScalarOp::kOr: return dtype == DType::kBool ? std::optional(max(a, b)) : std::nullopt;
    case ScalarOp::kMax: return max(a, b);
    case ScalarOp::kEqual: return 1 - is_below(a, b) - is_below(b, a);
    case ScalarOp::kLess: return is_below(a, b);
    case ScalarOp::kLessOrEqual: return 1 - is_below(b, a);
    case ScalarOp::kSelect: return a * arguments[1] + (1 - a) * b;
    case ScalarOp::kDiv: {
      std::optional<Dim> quotient = truncated_quotient(a, b);
      if (quotient && is_float(dtype) && (b == 0 || *quotient * b != a)) return std::nullopt;
      return quotient;
    }
    case ScalarOp::kRem: {
      const std::optional<Dim> quotient = known_below(0, b) ? truncated_quotient(a, b) : std::nullopt;
      return quotient ? std::optional(a - *quotient * b) : std::nullopt;
    }
    default: return std::nullopt;
  }
}

std::optional<Formulas> apply_to_all(ScalarOp op, std::span<const ir::Sizes> operands,
                                     const ir::TensorType& result) {
  std::vector<Formulas> expanded;
  for (const ir::Sizes& operand : operands) {
    expanded.push_back(move_elements(ir::Broadcast{result.shape}, {&operand, 1}).value());
  }
  Formulas values;
  for (size_t element = 0; element < expanded.front().size(); ++element) {
    Formulas arguments;
    for (const Formulas& operand : expanded) arguments.push_back(operand[element]);
    try {
      const std::optional<Dim> value = apply(op, result.dtype, arguments);
      if (!value) return std::nullopt;
      values.push_back(*value);
    } catch (const Error&) {
      return std::nullopt;  // A tensor's integers wrap where a formula overflows.
    }
  }
  return values;
}

std::optional<Formulas> reduce_all(ir::ReduceKind kind, const Formulas& values) {
  if (kind == ir::ReduceKind::kProduct) return Formulas{ir::product(values)};
  if (kind == ir::ReduceKind::kSum) return Formulas{std::accumulate(values.begin(), values.end(), Dim(0))};
  return std::nullopt;
}

std::optional<Formulas> compute(const ir::Op& op, std::span<const ir::Sizes> operands,
                                const ir::TensorType& result) {
  if (const auto* sizes = std::get_if<ir::Sizes>(&op)) return sizes->values;
  if (const auto* elementwise = std::get_if<ir::Elementwise>(&op)) {
    return apply_to_all(elementwise->op, operands, result);
  }
  if (const auto* reduce = std::get_if<ir::Reduce>(&op);
      reduce != nullptr && ir::product(result.shape) == 1) {
    return reduce_all(reduce->kind, operands[0].values);
  }
  if (is_one_of<ir::Cast>(op) && result.dtype != DType::kBool) return operands[0].values;
  if (is_one_of<ir::Reshape>(op)) return operands[0].values;
  if (is_one_of<ir::Transpose, ir::Broadcast, ir::Slice, ir::Concat, ir::Gather>(op) && !uses_symbols(op)) {
    return move_elements(op, operands);
  }
  return std::nullopt;
}

}  // namespace

bool fits_formulas(const ir::TensorType& type) {
  return ir::is_static(type.shape) && ir::product(type.shape).constant() <= kMaxFormulas;
}

bool uses_symbols(const ir::Op& op) {
  return std::visit([](const auto& alternative) { return has_symbols(alternative); }, op);
}

std::optional<ir::Sizes> to_formulas(const ir::Tensor& tensor) {
  if (!fits_formulas(tensor.type())) return std::nullopt;
  const std::vector<int64_t> values = tensor.to_vector<int64_t>();
  const auto is_same = [](int64_t whole, double value) { return static_cast<double>(whole) == value; };
  if (!std::ranges::equal(values, tensor.to_vector<double>(), is_same)) return std::nullopt;
  return ir::Sizes{tensor.shape(), ir::to_shape(values)};
}

std::optional<ir::Sizes> evaluate_formulas(const ir::Op& op, std::span<const ir::Sizes> operands,
                                           const ir::TensorType& result) {
  const bool is_wide =
      size_of(result.dtype) >= 4 && (is_float(result.dtype) || is_signed_integer(result.dtype));
  if (!fits_formulas(result) || !(is_wide || result.dtype == DType::kBool)) return std::nullopt;
  std::optional<Formulas> values = compute(op, operands, result);
  if (!values || std::ranges::any_of(*values, &Dim::is_unwieldy)) return std::nullopt;
  return ir::Sizes{ir::evaluate(result.shape), std::move(*values)};
}

Dim is_below(const Dim& a, const Dim& b) { return min(max(b - a, 0), 1); }

}  // namespace tenon::reference
