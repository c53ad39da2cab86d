#include "ir/scalar_math.h"
#include "reference/kernels.h"
#include "reference/wide.h"

namespace tenon::reference {
namespace {

constexpr int64_t kChunk = 4096;

template <class Wide>
std::vector<Wide> apply_to_all(ir::ScalarOp op, const std::vector<std::vector<Wide>>& operands) {
  const std::vector<Wide>& first = operands.front();
  const std::vector<Wide>& last = operands.back();
  std::vector<Wide> values(first.size());
  if (op == ir::ScalarOp::kSelect) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = first[i] != 0 ? operands[1][i] : last[i];
  } else {
    for (size_t i = 0; i < values.size(); ++i) values[i] = ir::apply_scalar(op, first[i], last[i]);
  }
  return values;
}

}  // namespace

ir::Tensor compute(const ir::Elementwise& op, const Call& call) {
  std::vector<ir::Tensor> operands;
  for (const ir::Tensor& operand : call.operands) operands.push_back(broadcast(operand, call.shape));

  const int64_t size = ir::product(call.shape);
  Result result(call.dtype, call.shape);
  with_wide_type(operands.back().dtype(), [&]<class Wide>(Wide) {
    call.pool.for_each(ceil_div(size, kChunk), [&](int64_t chunk, int /*thread*/) {
      const int64_t first = chunk * kChunk;
      const int64_t count = std::min(kChunk, size - first);
      std::vector<std::vector<Wide>> values;
      for (const ir::Tensor& operand : operands) values.push_back(widen<Wide>(operand, first, count));
      result.store(first, apply_to_all(op.op, values).data(), count);
    });
  });
  return std::move(result).finish();
}

ir::Tensor compute(const ir::Cast& op, const Call& call) { return call.x().cast(op.to); }

ir::Tensor compute(const ir::Bitcast& op, const Call& call) { return {op.to, call.shape, call.x().bytes()}; }

}  // namespace tenon::reference
