// Operators that pick, join and surround elements.

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/error.h"
#include "import/onnx/operators.h"
#include "import/onnx/run_time_axes.h"
#include "reference/formulas.h"

namespace tenon::onnx {
namespace {

using ir::Dim;
using ir::Extents;
using ir::Shape;

Expr join(Node& node) {
  const std::vector<Expr> parts = node.all_inputs();
  return concat(parts, to_axis(node.required<int64_t>("axis"), parts.front().rank()));
}

// From opset 18 on, the last part may be smaller.
Shape equal_parts(Node& node, const Dim& total) {
  const int64_t count = node.positive("num_outputs", node.declared_outputs());
  node.require_equal(count, node.declared_outputs(), "as many outputs as num_outputs says");
  Shape sizes(count, ceil_div(total, count));
  if (node.opset() >= 18) sizes.back() = total - sizes.front() * (count - 1);
  return sizes;
}

std::vector<Expr> split(Node& node) {
  const Expr x = node.input(0);
  const int64_t axis = to_axis(node.integer("axis", 0), x.rank());
  Shape sizes = node.formulas(1, "split", 13).value_or(Shape());
  if (sizes.empty()) sizes = equal_parts(node, x.size(axis));
  expect_count("split", sizes.size(), node.declared_outputs());
  node.require_equal(std::accumulate(sizes.begin(), sizes.end(), Dim(0)), x.size(axis),
                     "parts that add up to its input");
  for (const Dim& size : sizes) node.require_at_most(0, size, "parts of no negative size");
  std::vector<Expr> parts;
  Dim start = 0;
  for (const Dim& size : sizes) {
    parts.push_back(x.slice(axis, start, size));
    start += size;
  }
  return parts;
}

// Exporters write a huge index for "as far as it goes". In a formula it is replaced by the end that it stands
// for, and a guard makes sure that the axis is no longer.
Dim from_start(Node& node, const Dim& index, const Dim& size) {
  constexpr int64_t kHuge = 999'999'999;
  if (!index.is_constant() || (index.constant() > -kHuge && index.constant() < kHuge)) {
    return index + size * reference::is_below(index, 0);
  }
  const int64_t bounded = std::clamp(index.constant(), -(int64_t{1} << 62), int64_t{1} << 62);
  if (size.is_constant()) return bounded < 0 ? size + bounded : bounded;
  node.require_at_most(size, std::abs(bounded) - 1, "an axis that is shorter than its open end");
  return bounded < 0 ? -1 : size;
}

Expr slice_axis(Node& node, const Expr& x, int64_t axis, const Dim& from, const Dim& to, int64_t step) {
  if (step == 0) throw bad_input("its steps must not be zero");
  const Dim size = x.size(axis);
  const Dim stop = from_start(node, to, size);
  // A start beyond the far end gives no elements, so only the near end needs clamping.
  Dim start = max(from_start(node, from, size), 0);
  if (step < 0) start = min(start, size - 1);
  const Dim distance = step > 0 ? min(stop, size) - start : start - max(stop, -1);
  step = std::clamp(step, -(int64_t{1} << 62), int64_t{1} << 62);
  const Dim count = max(ceil_div(distance, std::abs(step)), 0);
  return x.slice(axis, count == 0 ? 0 : start, count, known_at_most(count, 1) ? 1 : step);
}

// A step that is known only at run time makes a slice a gather. The three bounds are int64 scalars.
Expr gather_slice(const Expr& x, int64_t axis, const Expr& from, const Expr& to, const Expr& given_step) {
  constexpr double kLongestStep = 0x1p61;
  const Expr step = clip(given_step, -kLongestStep, kLongestStep);
  const Expr size = size_value(x.emitter(), x.size(axis));
  const Expr backwards = (step < 0).cast(DType::kInt64);
  const Expr start = clip(where(from < 0, from + size, from), 0, size - backwards);
  const Expr stop = clip(where(to < 0, to + size, to), -backwards, size - backwards);
  const Expr distance = where(step < 0, start - stop, stop - start);
  const Dim count = read_sizes(maximum((distance + abs(step) - 1) / abs(step), 0)).front();
  return x.gather(axis, start + iota(x.emitter(), count) * step);
}

Expr slice_at_run_time(Node& node) {
  Expr x = node.input(0);
  const Expr starts = node.input_of_rank(1, 1);
  Exprs bounds{starts, node.input(2),
               node.optional_input(4).value_or(starts.scalar(1).broadcast(starts.shape()))};
  require_all(!equal(bounds[2], 0), "steps that are not zero");
  Extents axes = axes_between(0, x.rank());
  if (const auto named = RunTimeAxes::of(node, 3, 10, x.rank())) {
    bounds = {named->spread(bounds[0], 0), named->spread(bounds[1], std::numeric_limits<int64_t>::max()),
              named->spread(bounds[2], 1)};
  } else {
    axes = node.integers(3, "axes", 10).value_or(axes_between(0, std::ssize(elements_of(starts))));
    axes = to_axes(axes, x.rank());
  }
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const auto element = [&](const Expr& vector) {
      return vector.with_sizes({std::ssize(axes)}, "bounds for each axis").slice(0, i, 1).cast(DType::kInt64);
    };
    x = gather_slice(x, axes[i], element(bounds[0]), element(bounds[1]), element(bounds[2]));
  }
  return x;
}

Expr slice(Node& node) {
  if (node.opset() >= 10 && (node.is_run_time(3) || node.is_run_time(4))) return slice_at_run_time(node);
  Expr x = node.input(0);
  const Shape starts = Node::present(node.formulas(1, "starts", 10), "starts");
  const Shape ends = Node::present(node.formulas(2, "ends", 10), "ends");
  const Extents axes =
      to_axes(node.integers(3, "axes", 10).value_or(axes_between(0, std::ssize(starts))), x.rank());
  const Extents steps = node.integers(4, "steps", 10).value_or(Extents(starts.size(), 1));
  expect_count("ends", ends.size(), starts.size());
  expect_count("axes", axes.size(), starts.size());
  expect_count("steps", steps.size(), starts.size());
  for (size_t i = 0; i < axes.size(); ++i) x = slice_axis(node, x, axes[i], starts[i], ends[i], steps[i]);
  return x;
}

Expr gather(Node& node) {
  const Expr x = node.input(0);
  return x.gather(to_axis(node.integer("axis", 0), x.rank()), node.input(1));
}

// Pads one axis with its own elements. A negative amount crops first.
Expr pad_from_inside(Node& node, const Expr& x, int64_t axis, const Dim& before, const Dim& after,
                     const std::string& mode) {
  const Dim kept = x.size(axis) + min(before, 0) + min(after, 0);
  const Dim added = max(before, 0) + max(after, 0);
  node.require_at_most(min(added, 1), kept, "elements to pad with");
  if (added == 0) return x.slice(axis, -before, kept);
  const auto number = [&](const Dim& value) { return size_value(node.emitter(), value); };
  const Expr position = iota(node.emitter(), x.size(axis) + before + after) - number(max(before, 0));
  const Expr last = number(kept - 1);
  const Expr source = mode == "edge"   ? clip(position, 0, last)
                      : mode == "wrap" ? (position % number(kept) + number(kept)) % number(kept)
                                       : last - abs(abs(position) % number(2 * (kept - 1)) - last);
  return x.gather(axis, source - number(min(before, 0)));
}

ir::Pad read_amounts(Node& node, int rank) {
  if (const auto named = RunTimeAxes::of(node, 3, 18, rank)) {
    const Expr halves = node.input_of_rank(1, 1).split(0, {2, named->count()});
    const auto half = [&](int64_t which) {
      return read_integers(named->spread(halves.slice(0, which, 1).squeeze({0}), 0));
    };
    return {half(0), half(1)};
  }
  const Extents axes = to_axes(node.integers(3, "axes", 18).value_or(axes_between(0, rank)), rank);
  node.fix_length(1, 2 * std::ssize(axes));
  const Shape amounts = Node::present(node.formulas(1, "pads", 11), "pads");
  expect_count("pads", amounts.size(), 2 * axes.size());
  ir::Pad op{Shape(rank, 0), Shape(rank, 0)};
  for (size_t i = 0; i < axes.size(); ++i) {
    op.before[axes[i]] = amounts[i];
    op.after[axes[i]] = amounts[i + axes.size()];
  }
  return op;
}

Expr pad(Node& node) {
  Expr x = node.input(0);
  const ir::Pad op = read_amounts(node, x.rank());
  for (int axis = 0; axis < x.rank(); ++axis)
    node.require_at_most(-op.before[axis] - op.after[axis], x.size(axis), "to crop no more than there is");
  const Expr fill =
      node.opset() < 11 ? x.scalar(node.real("value", 0)) : node.optional_input(2).value_or(x.scalar(0));
  const std::string mode = node.choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == "constant") return x.apply(op, {fill.reshape({})});
  for (int axis = 0; axis < x.rank(); ++axis)
    x = pad_from_inside(node, x, axis, op.before[axis], op.after[axis], mode);
  return x;
}

// An odd element is added or cut at the end.
Expr center_crop_pad(Node& node) {
  const Expr x = node.input(0);
  const Shape sizes = node.sizes(1);
  const Extents axes = to_axes(node.find<Extents>("axes").value_or(axes_between(0, x.rank())), x.rank());
  expect_count("shape", sizes.size(), axes.size());
  ir::Pad op{Shape(x.rank(), 0), Shape(x.rank(), 0)};
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim added = sizes[i] - x.size(axes[i]);
    op.before[axes[i]] = floor_div(max(added, 0), 2) - floor_div(max(-added, 0), 2);
    op.after[axes[i]] = added - op.before[axes[i]];
  }
  return x.apply(op, {x.scalar(0)});
}

Expr triangle(Node& node) {
  const Expr x = node.input_of_rank(0, 2);
  const Expr columns = iota(node.emitter(), x.size(x.rank() - 1));
  const Expr diagonals = columns - iota(node.emitter(), x.size(x.rank() - 2)).along(0, 2);
  const Expr k = node.optional_input(1).value_or(diagonals.scalar(0)).reshape({});
  return where(node.flag("upper", true) ? diagonals >= k : diagonals <= k, x, 0);
}

}  // namespace

std::vector<Operator> indexing() {
  return {
      {"CenterCropPad", center_crop_pad},
      {"Concat", join},
      {"Gather", gather},
      {"Pad", pad},
      {"Slice", slice},
      {"Split", split},
      {"Trilu", triangle},
  };
}

}  // namespace tenon::onnx
