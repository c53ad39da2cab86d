// Operators that run along, sort and sift the elements of an axis.

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "import/onnx/flow.h"
#include "import/onnx/gathering.h"
#include "import/onnx/operators.h"
#include "import/onnx/run_time_axes.h"

namespace tenon::onnx {
namespace {

using ir::Dim;
using ir::ReduceKind;
using ir::ScalarOp;
using ir::Shape;

Expr swap_with_last(const Expr& x, int64_t axis) { return x.swap_axes(axis, x.rank() - 1); }

// In a type that Sort takes.
Expr comparable(const Expr& x) {
  return x.cast(x.dtype() == DType::kBool ? DType::kUint8 : ir::compute_type(x.dtype()));
}

Expr ascending_order(const Expr& vector) { return vector.apply(ir::Sort{vector.size(0)}); }

// The positions of the true elements of a vector. How many there are is known only at run time.
Expr true_positions(const Expr& mask) {
  Emitter& emitter = mask.emitter();
  const Expr ones = mask.cast(DType::kInt64);
  const Dim count = read_sizes(ones.reduce(ReduceKind::kSum, {0})).front();
  // Each element writes its position where the next true one belongs, and that one comes last. These rows
  // ascend, so the positions are also their order.
  const Expr rows = ones.apply(ir::Cumulate{ScalarOp::kAdd}) - ones;
  const Expr positions = iota(emitter, mask.size(0));
  const Expr blank = ones.scalar(0).broadcast({count, 1});
  return blank.apply(ir::Scatter{}, {positions.along(0, 2), rows, positions}).reshape({count});
}

Expr cumulate_along(const Expr& x, int64_t axis, ScalarOp op, bool is_exclusive, bool is_reversed) {
  const int last = x.rank() - 1;
  const Dim length = x.size(axis);
  const auto directed = [&](const Expr& rows) {
    return is_reversed ? rows.slice(last, length - 1, length, -1) : rows;
  };
  Expr rows = directed(swap_with_last(x, axis)).apply(ir::Cumulate{op});
  if (is_exclusive) {
    ir::Pad shift{Shape(x.rank(), 0), Shape(x.rank(), 0)};
    shift.before.back() = 1;
    shift.after.back() = -1;
    rows = rows.apply(shift, {x.scalar(op == ScalarOp::kAdd ? 0 : 1)});
  }
  return swap_with_last(directed(rows), axis);
}

template <ScalarOp kOp>
Expr cumulate(Node& node) {
  const Expr x = node.input_of_rank(0, 1);
  return on_axis(node.input(1), x.rank(), x.rank(), [&](int64_t axis) {
    return cumulate_along(x, axis, kOp, node.flag("exclusive"), node.flag("reverse"));
  });
}

Expr log_of_sum(const Expr& a, const Expr& b) {
  const Expr larger = maximum(a, b);
  // Equal infinities have no difference.
  return larger + elementwise(ScalarOp::kLog1p, {exp(where(equal(a, b), 0, minimum(a, b) - larger))});
}

// No one shift keeps all prefixes in range, so each trip joins every element with one twice as far back.
Expr log_cumulative_sum(Node& node) {
  const Expr x = node.input_of_rank(0, 1);
  const int64_t axis = to_axis(node.integer("axis", 0), x.rank());
  const Expr length = size_value(node.emitter(), x.size(axis));
  const auto widen = [&](const Expr& trip, const Exprs& states) {
    const Expr reach = elementwise(ScalarOp::kShiftLeft, 1, trip);
    const Expr earlier = iota(node.emitter(), x.size(axis)) - reach;
    const Expr joined = log_of_sum(states[0], states[0].gather(axis, maximum(earlier, 0)));
    return Trip{{where((earlier >= 0).along(axis, x.rank()), joined, states[0])}, {}, reach * 2 < length};
  };
  return loop(length, {x}, widen)[0];
}

std::vector<Expr> top_k(Node& node) {
  const Expr x = node.input_of_rank(0, 1);
  const int64_t axis = to_axis(node.integer("axis", -1), x.rank());
  const Shape k = node.opset() < 10 ? Shape{node.required<int64_t>("k")} : node.sizes(1);
  expect_count("k", k.size(), 1);
  node.require_at_most(k[0], x.size(axis), "a k that is no greater than its axis");
  node.ignore({"sorted"});
  const Expr rows = comparable(swap_with_last(x, axis));
  const Expr indices = swap_with_last(rows.apply(ir::Sort{k[0], node.flag("largest", true)}), axis);
  return {gather_elements(x, axis, indices), indices};
}

Expr non_zero(Node& node) {
  const Expr x = node.input(0);
  const Expr positions = true_positions(flat(x).cast(DType::kBool));
  const auto column = [&](const Shape& values) {
    return Expr(node.emitter(), node.emitter().add(ir::Sizes{{x.rank(), 1}, values}));
  };
  return positions / column(ir::dense_strides(x.shape())) % column(x.shape());
}

Expr compress(Node& node) {
  const Expr x = node.input_of_rank(0, 1);
  const Expr condition = node.input(1);
  if (condition.dtype() != DType::kBool || condition.rank() != 1)
    throw bad_input("it needs a vector of bools as its condition, but was given {}", condition);
  const std::optional<int64_t> axis = node.find<int64_t>("axis");
  return (axis ? x : flat(x)).gather(to_axis(axis.value_or(0), x.rank()), true_positions(condition));
}

// As Sort compares.
Expr is_below(const Expr& a, const Expr& b) { return (a < b) | (equal(a, a) & !equal(b, b)); }

// The stable, lexicographic order of a matrix's rows.
Expr order_of_rows(const Expr& matrix) {
  constexpr int64_t kMostPasses = 16;
  Emitter& emitter = matrix.emitter();
  const Dim rows = matrix.size(0);
  const Dim columns = matrix.size(1);
  if (columns.is_constant() && columns.constant() <= kMostPasses) {
    Expr order = iota(emitter, rows);
    for (int64_t column = columns.constant(); column-- > 0;)
      order = order.gather(0, ascending_order(flat(matrix.slice(1, column, 1)).gather(0, order)));
    return order;
  }
  // Long rows are compared pair by pair: the one that is below the other in an earlier column comes first.
  const Expr earliness = size_value(emitter, columns) - iota(emitter, columns);
  const Expr lead = where(is_below(matrix.reshape({rows, 1, columns}), matrix), earliness, 0)
                        .reduce(ReduceKind::kMax, {2})
                        .squeeze({2});
  return ascending_order(
      flat((lead < lead.transpose({1, 0})).cast(DType::kInt64).reduce(ReduceKind::kSum, {1})));
}

std::vector<Expr> unique(Node& node) {
  const std::optional<int64_t> given_axis = node.find<int64_t>("axis");
  const Expr x = given_axis ? node.input(0) : flat(node.input(0));
  const int64_t axis = to_axis(given_axis.value_or(0), x.rank());
  ir::Extents axis_first = axes_between(0, x.rank());
  std::rotate(axis_first.begin(), axis_first.begin() + axis, axis_first.begin() + axis + 1);
  const Expr slices = comparable(x).transpose(axis_first);
  const Shape shape = slices.shape();
  const Expr matrix = slices.reshape({shape[0], ir::product(std::span(shape).subspan(1))});

  const Expr order = order_of_rows(matrix);
  const Expr ranks = iota(node.emitter(), shape[0]);
  const Expr sorted = matrix.gather(0, order);
  const Expr differences = is_below(sorted.gather(0, ranks - 1), sorted).cast(DType::kInt64);
  const Expr is_new = equal(ranks, 0) | (flat(differences.reduce(ReduceKind::kSum, {1})) > 0);
  const Expr starts = true_positions(is_new);

  Expr firsts = order.gather(0, starts);
  Expr inverse = (is_new.cast(DType::kInt64).apply(ir::Cumulate{}) - 1).gather(0, ascending_order(order));
  Expr counts = starts.apply(ir::Pad{{-1}, {1}}, {size_value(node.emitter(), shape[0])}) - starts;
  if (!node.flag("sorted", true)) {
    const Expr by_appearance = ascending_order(firsts);
    firsts = firsts.gather(0, by_appearance);
    inverse = ascending_order(by_appearance).gather(0, inverse);
    counts = counts.gather(0, by_appearance);
  }
  return {x.gather(axis, firsts), firsts, inverse, counts};
}

// Each box as its lower corner, then its upper one.
Expr corners(Node& node, const Expr& boxes) {
  const Expr first = boxes.slice(2, 0, 2);
  const Expr second = boxes.slice(2, 2, 2);
  if (node.flag("center_point_box")) return concat({first - second / 2, first + second / 2}, 2);
  return concat({minimum(first, second), maximum(first, second)}, 2);
}

Expr non_max_suppression(Node& node) {
  Emitter& emitter = node.emitter();
  Expr scores = node.input(1);
  if (scores.rank() != 3) throw bad_input("it needs scores of 3 axes, but was given {}", scores);
  const Expr boxes = node.input(0).with_sizes({scores.size(0), scores.size(2), 4}, "a box for each score");
  const Expr limit = node.optional_input(2).value_or(size_value(emitter, 0)).reshape({});
  const Expr overlap = node.optional_input(3).value_or(boxes.scalar(0)).reshape({});

  // Few boxes pass a score threshold, so the steps that follow take only as many as the fullest class has.
  Dim candidates = scores.size(2);
  Expr passed = size_value(emitter, candidates);
  if (const std::optional<Expr> threshold = node.optional_input(4)) {
    const Expr passes = scores > threshold->reshape({});
    scores = where(passes, scores, -INFINITY);
    passed = passes.cast(DType::kInt64).reduce(ReduceKind::kSum, {2});
    candidates = min(read_sizes(maximum(passed.reduce(ReduceKind::kMax, {0, 1}), 0)).front(), candidates);
  }
  const Expr order = scores.apply(ir::Sort{candidates, true});
  const Expr image_starts = iota(emitter, scores.size(0)).along(0, 3) * size_value(emitter, scores.size(2));
  const Expr ranked = corners(node, boxes).merge(0, 2).gather(0, image_starts + order);
  const Expr eligible = (iota(emitter, candidates) < passed).broadcast(order.shape());
  const Expr kept =
      true_positions(flat(ranked.apply(ir::Suppress{}, {eligible, overlap, limit}))).along(0, 2);

  const Expr row = kept / size_value(emitter, candidates);
  const Expr classes = size_value(emitter, scores.size(1));
  return concat({row / classes, row % classes, flat(order).gather(0, kept)}, 1);
}

}  // namespace

std::vector<Operator> ordering() {
  return {
      {"Compress", compress},
      {"CumProd", cumulate<ScalarOp::kMul>, Arithmetic::kWide},
      {"CumSum", cumulate<ScalarOp::kAdd>, Arithmetic::kWide},
      {"LogCumSumExp", log_cumulative_sum, Arithmetic::kWide},
      {"NonMaxSuppression", non_max_suppression},
      {"NonZero", non_zero},
      {"TopK", top_k},
      {"Unique", unique},
  };
}

}  // namespace tenon::onnx
