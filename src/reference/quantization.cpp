#include <functional>
#include <utility>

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

ir::Tensor quantize(const ir::Quantize& op, const Call& call) {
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

ir::Tensor dequantize(const Call& call) {
  const DType computed = ir::compute_type(call.dtype);
  std::vector<double> values = rounded(numbers(call, 0), computed);
  if (call.operands.size() > 2)
    values =
        rounded(pairwise(std::move(values), rounded(numbers(call, 2), computed), std::minus()), computed);
  return ir::Tensor::from(call.dtype, call.shape,
                          pairwise(std::move(values), numbers(call, 1), std::multiplies()));
}

// Cuts along the first axis that is not 1, since several doubles for each element would dwarf the weights.
ir::Tensor in_pieces(const Call& call, const std::function<ir::Tensor(const Call&)>& convert) {
  constexpr int64_t kPieceElements = 1 << 16;
  if (ir::product(call.shape) <= kPieceElements) return convert(call);
  const auto axis =
      std::ranges::find_if(call.shape, [](int64_t size) { return size > 1; }) - call.shape.begin();
  const int64_t row = product_from(call.shape, axis + 1);
  const int64_t rows = std::max<int64_t>(kPieceElements / row, 1);
  Result result(call.dtype, call.shape);
  call.pool.for_each(ceil_div(call.shape[axis], rows), [&](int64_t piece, int /*thread*/) {
    ir::Extents shape = call.shape;
    shape[axis] = std::min(rows, shape[axis] - piece * rows);
    std::vector<ir::Tensor> operands(call.operands.begin(), call.operands.end());
    for (ir::Tensor& operand : operands) {
      ir::Extents own = operand.shape();
      if (std::exchange(own[axis], shape[axis]) == 1) continue;
      const int64_t bytes = product_from(own, axis + 1) * size_of(operand.dtype());
      operand = {operand.dtype(), own, operand.bytes().slice(piece * rows * bytes, shape[axis] * bytes)};
    }
    std::ranges::copy(convert({operands, call.dtype, shape, call.pool}).bytes().span(),
                      result.at(piece * rows * row));
  });
  return std::move(result).finish();
}

}  // namespace

ir::Tensor compute(const ir::Quantize& op, const Call& call) {
  return in_pieces(call, std::bind_front(quantize, op));
}

ir::Tensor compute(const ir::Dequantize& /*op*/, const Call& call) { return in_pieces(call, dequantize); }

}  // namespace tenon::reference
