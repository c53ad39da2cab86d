// Operators that work out, element by element, where to read.

#include "import/onnx/gathering.h"

#include "base/error.h"
#include "import/onnx/operators.h"

namespace tenon::onnx {
namespace {

using ir::Dim;
using ir::Shape;

Expr gather_along_axis(Node& node) {
  const Expr x = node.input(0);
  return gather_elements(x, to_axis(node.integer("axis", 0), x.rank()), node.input(1));
}

Expr gather_nd(Node& node) {
  const Expr x = node.input_of_rank(0, 1);
  const Expr tuples = node.input_of_rank(1, 1);
  const int last = tuples.rank() - 1;
  const int64_t batch_rank = node.integer("batch_dims", 0);
  if (batch_rank < 0 || batch_rank > last || batch_rank >= x.rank()) {
    throw bad_input("its batch_dims must be below the ranks of {} and {}, but is {}", x, tuples, batch_rank);
  }
  const Dim width = tuples.size(last);
  if (!width.is_constant() || width == 0 || width.constant() > x.rank() - batch_rank) {
    throw bad_input("its indices need a last axis of a fixed size from 1 to {}, but are {}",
                    x.rank() - batch_rank, tuples);
  }
  Shape batch(last, 1);
  for (int axis = 0; axis < batch_rank; ++axis) {
    node.require_equal(tuples.size(axis), x.size(axis), "data and indices with the same batch sizes");
    batch[axis] = tuples.size(axis);
  }
  Expr position = iota(node.emitter(), ir::product(batch)).reshape(batch);
  for (int64_t i = 0; i < width.constant(); ++i) {
    const Dim size = x.size(batch_rank + i);
    position = position * size_value(node.emitter(), size) +
               checked_positions(tuples.slice(last, i, 1).squeeze({last}), size);
  }
  return x.merge(0, batch_rank + width.constant()).gather(0, position);
}

Expr one_hot(Node& node) {
  const Expr indices = node.input(0).cast(DType::kInt64);
  const int64_t axis = to_axis(node.integer("axis", -1), indices.rank() + 1);
  const Dim depth = read_sizes(node.input(1).cast(DType::kInt64).reshape({})).front();
  const Expr values = node.input(2).with_sizes({2}, "an off value and an on value");
  Shape shape = indices.shape();
  shape.insert(shape.begin() + axis, 1);
  const Expr from_start =
      node.opset() < 11 ? indices : where(indices < 0, indices + size_value(node.emitter(), depth), indices);
  const Expr classes = iota(node.emitter(), depth).along(axis, indices.rank() + 1);
  return where(equal(from_start.reshape(shape), classes), values.slice(0, 1, 1), values.slice(0, 0, 1));
}

Expr reverse_sequence(Node& node) {
  const Expr x = node.input_of_rank(0, 2);
  const int64_t time = node.integer("time_axis", 0);
  const int64_t batch = node.integer("batch_axis", 1);
  if ((time != 0 && time != 1) || batch != 1 - time) {
    throw bad_input("its time_axis and batch_axis must be 0 and 1, in either order, but are {} and {}", time,
                    batch);
  }
  const Expr lengths =
      node.input(1).with_sizes({x.size(batch)}, "a length for each sequence").along(batch, 2);
  const Expr steps = iota(node.emitter(), x.size(time)).along(time, 2);
  // A negative length gives an index that is out of range, as too great a one does.
  const Expr source = where(lengths < 0, lengths - size_value(node.emitter(), x.size(time)),
                            where(steps < lengths, lengths - 1 - steps, steps));
  const Expr positions = checked_positions(source, x.size(time));
  const Expr sequences = iota(node.emitter(), x.size(batch)).along(batch, 2);
  const Expr stride = size_value(node.emitter(), x.size(1));
  return x.merge(0, 2).gather(0, time == 0 ? positions * stride + sequences : sequences * stride + positions);
}

}  // namespace

Expr checked_positions(const Expr& indices, const Dim& size) {
  return iota(indices.emitter(), size).gather(0, indices);
}

Expr gather_elements(const Expr& x, int64_t axis, const Expr& indices) {
  if (indices.rank() != x.rank())
    throw bad_input("it needs data and indices of one rank, but was given {} and {}", x, indices);
  Emitter& emitter = x.emitter();
  const Shape strides = ir::dense_strides(x.shape());
  Expr position = checked_positions(indices, x.size(axis)) * size_value(emitter, strides[axis]);
  for (int other = 0; other < x.rank(); ++other) {
    if (other == axis) continue;
    emitter.require(ir::Guard::Relation::kAtMost, indices.size(other), x.size(other),
                    fmt::format("indices that are no larger than its data on axis {}", other));
    position = position + iota(emitter, indices.size(other)).along(other, x.rank()) *
                              size_value(emitter, strides[other]);
  }
  return x.merge(0, x.rank()).gather(0, position);
}

std::vector<Operator> gathering() {
  return {
      {"GatherElements", gather_along_axis},
      {"GatherND", gather_nd},
      {"OneHot", one_hot},
      {"ReverseSequence", reverse_sequence},
  };
}

}  // namespace tenon::onnx
