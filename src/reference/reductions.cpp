// Ops that combine a set of elements: along axes, or under a window.

#include <limits>

#include "ir/scalar_math.h"
#include "reference/kernels.h"
#include "reference/wide.h"
#include "reference/window.h"

namespace tenon::reference {
namespace {

using ir::ReduceKind;
using ir::ScalarOp;

template <class Wide>
Wide highest(DType dtype) {
  if constexpr (std::is_floating_point_v<Wide>) {
    return std::numeric_limits<Wide>::infinity();
  } else {
    return std::numeric_limits<Wide>::max() >> (64 - 8 * size_of(dtype));
  }
}

template <class Wide>
Wide lowest(DType dtype) {
  return std::is_signed_v<Wide> ? -highest<Wide>(dtype) - 1 : 0;
}

template <class Wide>
Wide fold(ScalarOp op, Wide result, const std::vector<Wide>& values) {
  for (const Wide value : values) result = ir::apply_scalar(op, result, value);
  return result;
}

template <class Wide>
Wide reduce(ReduceKind kind, DType dtype, const std::vector<Wide>& values) {
  if (kind == ReduceKind::kMin) return fold(ScalarOp::kMin, highest<Wide>(dtype), values);
  if (kind == ReduceKind::kMax) return fold(ScalarOp::kMax, lowest<Wide>(dtype), values);
  if (kind == ReduceKind::kProduct) return fold<Wide>(ScalarOp::kMul, 1, values);
  const Wide sum = fold<Wide>(ScalarOp::kAdd, 0, values);
  return kind == ReduceKind::kSum ? sum
                                  : ir::apply_scalar(ScalarOp::kDiv, sum, static_cast<Wide>(values.size()));
}

// The permutation that moves `axes` to the end, so that the elements to combine form a row.
ir::Extents moving_last(const ir::Extents& axes, size_t rank) {
  ir::Extents permutation;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (std::ranges::count(axes, axis) == 0) permutation.push_back(axis);
  }
  permutation.insert(permutation.end(), axes.begin(), axes.end());
  return permutation;
}

}  // namespace

ir::Tensor compute(const ir::Reduce& op, const Call& call) {
  const ir::Tensor rows = transpose(call.x(), moving_last(op.axes, call.shape.size()));
  const int64_t length = rows.size() / ir::product(call.shape);
  Result result(call.dtype, call.shape);
  with_wide_type(call.dtype, [&]<class Wide>(Wide) {
    call.pool.for_each(ir::product(call.shape), [&](int64_t row, int /*thread*/) {
      const Wide value = reduce(op.kind, call.dtype, widen<Wide>(rows, row * length, length));
      result.store(row, &value);
    });
  });
  return std::move(result).finish();
}

ir::Tensor compute(const ir::Softmax& op, const Call& call) {
  const int64_t length = call.shape[op.axis];
  const int64_t stride = product_from(call.shape, op.axis + 1);
  const ir::Tensor rows = transpose(call.x(), moving_last({op.axis}, call.shape.size()));
  Result result(call.dtype, call.shape);
  call.pool.for_each(rows.size() / length, [&](int64_t row, int /*thread*/) {
    const std::vector<double> x = widen<double>(rows, row * length, length);
    const double largest = reduce(ReduceKind::kMax, call.dtype, x);
    // The sum of the weights less 1, which would swallow the small ones.
    double small_weights = 0;
    for (const double value : x) small_weights += value - largest == 0 ? 0 : std::exp(value - largest);
    const double excess = small_weights + static_cast<double>(std::ranges::count(x, largest) - 1);
    for (int64_t i = 0; i < length; ++i) {
      const double y =
          op.logarithm ? x[i] - largest - std::log1p(excess) : std::exp(x[i] - largest) / (1 + excess);
      result.store((row / stride * length + i) * stride + row % stride, &y);
    }
  });
  return std::move(result).finish();
}

ir::Tensor compute(const ir::Pool& op, const Call& call) {
  const Taps taps(op.window, call.x().shape());
  const int64_t input_size = product_from(call.x().shape(), 2);
  const int64_t positions = product_from(call.shape, 2);
  const ReduceKind kind = op.kind == ir::PoolKind::kMax ? ReduceKind::kMax : ReduceKind::kMean;
  Result result(call.dtype, call.shape);
  with_wide_type(call.dtype, [&]<class Wide>(Wide) {
    const std::vector<Wide> x = widen<Wide>(call.x());
    call.pool.for_each(positions, [&](int64_t position, int /*thread*/) {
      const std::vector<int64_t> offsets = taps.offsets(position);
      std::vector<Wide> values;
      for (int64_t plane = 0; plane < call.shape[0] * call.shape[1]; ++plane) {
        values.clear();
        for (const int64_t offset : offsets) {
          if (offset >= 0) values.push_back(x[plane * input_size + offset]);
          if (offset == Taps::kPadding && op.kind == ir::PoolKind::kAverageWithPadding) values.push_back(0);
        }
        const Wide value = reduce(kind, call.dtype, values);
        result.store(plane * positions + position, &value);
      }
    });
  });
  return std::move(result).finish();
}

}  // namespace tenon::reference
