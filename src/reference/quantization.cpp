#include "ir/compact.h"
#include "reference/kernels.h"
#include "reference/wide.h"

namespace tenon::reference {
namespace {

// The numbers that an operand stands for, one for each element of the result.
std::vector<double> numbers(const Call& call, size_t operand) {
  const ir::Tensor tensor = broadcast(call.operands[operand], call.shape);
  std::vector<double> values = tensor.to_vector<double>();
  if (is_compact(tensor.dtype())) {
    for (double& value : values) value = ir::decode(tensor.dtype(), static_cast<uint8_t>(value));
  }
  return values;
}

std::vector<double> rounded(const std::vector<double>& values, DType dtype) {
  return ir::Tensor::from(dtype, {std::ssize(values)}, values).to_vector<double>();
}

template <class Operation>
std::vector<double> pairwise(std::vector<double> a, const std::vector<double>& b, Operation operation) {
  std::ranges::transform(a, b, a.begin(), operation);
  return a;
}

}  // namespace

ir::Tensor compute(const ir::Quantize& op, const Call& call) {
  const DType real = call.x().dtype();
  const std::optional<ir::FloatFormat> format = ir::float_format(op.to);
  std::vector<double> values = rounded(pairwise(numbers(call, 0), numbers(call, 1), std::divides()), real);
  if (!format) std::ranges::transform(values, values.begin(), [](double x) { return std::nearbyint(x); });
  if (call.operands.size() > 2)
    values = rounded(pairwise(std::move(values), numbers(call, 2), std::plus()), ir::compute_type(real));

  const ir::IntegerRange range = format ? ir::IntegerRange() : ir::integer_range(op.to);
  std::vector<int64_t> codes(values.size());
  std::ranges::transform(values, codes.begin(), [&](double value) -> int64_t {
    if (format) return ir::encode(*format, value, op.saturates);
    return std::clamp(ir::convert<int64_t>(value), range.lowest, range.highest) &
           (range.highest - range.lowest);
  });
  return ir::Tensor::from(op.to, call.shape, codes);
}

ir::Tensor compute(const ir::Dequantize& /*op*/, const Call& call) {
  const DType computed = ir::compute_type(call.dtype);
  std::vector<double> values = rounded(numbers(call, 0), computed);
  if (call.operands.size() > 2)
    values =
        rounded(pairwise(std::move(values), rounded(numbers(call, 2), computed), std::minus()), computed);
  return ir::Tensor::from(call.dtype, call.shape,
                          pairwise(std::move(values), numbers(call, 1), std::multiplies()));
}

}  // namespace tenon::reference
