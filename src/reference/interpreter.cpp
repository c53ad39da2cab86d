#include "reference/interpreter.h"

#include <numeric>

#include "base/error.h"
#include "base/system.h"
#include "ir/flow.h"
#include "reference/kernels.h"

namespace tenon::reference {
namespace {

ir::Tensor compute(const ir::Constant& op, const Call& /*call*/) { return op.value; }

ir::Tensor compute(const ir::Sizes& op, const Call& call) {
  return ir::Tensor::from(call.dtype, call.shape, ir::evaluate(op.values));
}

ir::Tensor compute(const ir::Iota& op, const Call& call) {
  std::vector<int64_t> values(op.length.constant());
  std::iota(values.begin(), values.end(), 0);
  return ir::Tensor::from(call.dtype, call.shape, values);
}

// These need the graph around them.
template <class Op>
requires ir::kIsControl<Op> ir::Tensor compute(const Op& /*op*/, const Call& /*call*/) {
  throw check_failed("{} cannot be evaluated by itself", Op::kName);
}

}  // namespace

std::vector<ir::Tensor> evaluate(const ir::Op& op, std::span<const ir::Tensor> operands,
                                 const ir::Bindings& bindings, ThreadPool& pool) {
  // With every size known, the typing rules also prove that all reads are in range.
  const ir::Op bound = ir::with_symbols(op, ir::to_shape(bindings));
  std::vector<ir::TensorType> types;
  for (const ir::Tensor& operand : operands) types.push_back(operand.type());
  const ir::TensorType type = ir::infer_types(bound, types).front();

  const Call call{operands, type.dtype, ir::evaluate(type.shape), pool};
  if (ir::product(call.shape) == 0) return {ir::Tensor(call.dtype, call.shape, {})};
  ir::Tensor result = std::visit([&](const auto& alternative) { return compute(alternative, call); }, bound);
  // Weights that stayed resident would count once more against a build's memory.
  for (const ir::Tensor& operand : operands) release_pages(operand.bytes());
  return {std::move(result)};
}

}  // namespace tenon::reference
