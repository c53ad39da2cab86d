#include "import/onnx/sampling.h"

#include "base/error.h"
#include "import/onnx/operators.h"

namespace tenon::onnx {
namespace {

using ir::Dim;
using ir::Shape;

Expr with_last_axis(const Expr& x) {
  Shape shape = x.shape();
  shape.emplace_back(1);
  return x.reshape(shape);
}

// The element that stands for a position which may be outside the axis.
Expr brought_inside(const Expr& position, const Dim& size, Outside outside) {
  const auto number = [&](const Dim& value) { return size_value(position.emitter(), value); };
  const Expr last = number(size - 1);
  Expr folded = position;
  if (outside == Outside::kMirrorOnCentres) folded = last - abs(abs(position) % number(2 * size - 2) - last);
  if (outside == Outside::kMirrorOnBorders) {
    const Expr phase = maximum(position, -1 - position) % number(2 * size);
    folded = minimum(phase, number(2 * size - 1) - phase);
  }
  return clip(folded, 0, last);
}

// From -1 to 1 across the axis, between the centres of its corner elements or between their outer borders.
Expr from_unit_range(const Expr& coordinate, const Dim& size, bool aligns_corners) {
  const Expr length = size_value(coordinate.emitter(), size).cast(coordinate.dtype());
  return aligns_corners ? (coordinate + 1) / 2 * (length - 1) : ((coordinate + 1) * length - 1) / 2;
}

Expr grid_sample(Node& node) {
  const Expr x = node.input_of_rank(0, 3);
  const Expr grid = node.input(1);
  const int last = x.rank() - 1;
  if (grid.rank() != x.rank() || !is_float(grid.dtype()))
    throw bad_input("it needs a grid of floats with its input's rank, but was given {} for {}", grid, x);
  node.require_equal(grid.size(0), x.size(0), "a grid for each image");
  node.require_equal(grid.size(last), x.rank() - 2, "a coordinate for each spatial axis");

  // Opset 20 dropped the "bi".
  const std::string mode = node.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  const Filter filter = mode == "nearest"         ? Filter::kNearest
                        : mode.ends_with("cubic") ? Filter::kCubic
                                                  : Filter::kLinear;
  const bool aligns_corners = node.flag("align_corners");
  const std::string padding = node.choice("padding_mode", {"zeros", "border", "reflection"});
  const Outside mirror = aligns_corners ? Outside::kMirrorOnCentres : Outside::kMirrorOnBorders;
  const Outside outside = padding == "zeros" ? Outside::kZero : padding == "border" ? Outside::kEdge : mirror;

  // The grid lists the last axis first.
  std::vector<Expr> coordinates;
  for (int axis = 2; axis <= last; ++axis) {
    coordinates.push_back(
        from_unit_range(grid.slice(last, last - axis, 1).squeeze({last}), x.size(axis), aligns_corners));
  }
  const Expr images = is_float(x.dtype()) || filter == Filter::kNearest ? x : x.cast(DType::kFp64);
  const Expr image = iota(node.emitter(), grid.size(0)).along(0, last);
  return channels_first(sample_points(images, image, coordinates, filter, outside));
}

Expr affine_grid(Node& node) {
  const Shape size = node.sizes(1);
  const int rank = static_cast<int>(size.size());
  if (rank != 4 && rank != 5) throw bad_input("its size must have 4 or 5 values, but it was given {}", rank);
  const int64_t spatial = rank - 2;
  node.require_equal(node.input_of_rank(0, 3).size(0), size[0], "a matrix for each image");
  const Expr theta = node.input(0).with_sizes({node.input(0).size(0), spatial, spatial + 1},
                                              "a row of its matrices for each spatial axis");
  Shape column_shape(rank, 1);
  column_shape.front() = theta.size(0);
  column_shape.back() = spatial;
  const auto column = [&](int64_t position) { return theta.slice(2, position, 1).reshape(column_shape); };
  const bool aligns_corners = node.flag("align_corners");
  Expr grid = column(spatial);
  for (int axis = 0; axis < spatial; ++axis) {
    const Expr length = size_value(node.emitter(), size[axis + 2]).cast(theta.dtype());
    const Expr twice = iota(node.emitter(), size[axis + 2]).cast(theta.dtype()) * 2;
    const Expr unit = aligns_corners ? twice / maximum(length - 1, 1) - 1 : (twice + 1) / length - 1;
    grid = grid + unit.along(axis + 1, rank) * column(spatial - 1 - axis);
  }
  return grid;
}

}  // namespace

Expr cubic_weight(const Expr& distance, double a) {
  const Expr inner = ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  const Expr outer = (((distance - 5) * distance + 8) * distance - 4) * a;
  return where(distance <= 1, inner, where(distance < 2, outer, 0));
}

Expr weighted_taps(const Expr& images, const Expr& image, const std::vector<Expr>& coordinates, Filter filter,
                   Outside outside) {
  Emitter& emitter = images.emitter();
  const int width = filter == Filter::kNearest ? 1 : filter == Filter::kLinear ? 2 : 4;
  const int reach_back = (width - 1) / 2;
  const ir::Extents taps(coordinates.size(), width);
  const ir::Extents tap_strides = ir::dense_strides(taps);
  const Expr tap = iota(emitter, ir::product(taps));

  Expr row = with_last_axis(image);
  std::optional<Expr> weight;
  std::optional<Expr> is_inside;
  for (int axis = 0; axis < std::ssize(coordinates); ++axis) {
    const Dim size = images.size(axis + 2);
    const Expr coordinate = with_last_axis(coordinates[axis]);
    const Expr base = filter == Filter::kNearest ? coordinate.apply(ir::Elementwise{ir::ScalarOp::kRound})
                                                 : floor(coordinate);
    const Expr offset =
        (tap / size_value(emitter, tap_strides[axis]) % width - reach_back).cast(base.dtype());
    const Expr position = (base + offset).cast(DType::kInt64);
    const Expr element = brought_inside(position, size, outside);
    row = row * size_value(emitter, size) + element;
    if (outside == Outside::kZero)
      is_inside = is_inside ? *is_inside & equal(element, position) : equal(element, position);
    if (filter == Filter::kNearest) continue;
    const Expr distance = abs(coordinate - base - offset);
    const Expr factor = filter == Filter::kLinear ? 1 - distance : cubic_weight(distance, -0.75);
    weight = weight ? *weight * factor : factor;
  }

  ir::Extents channels_last = axes_between(1, images.rank());
  channels_last.front() = 0;
  channels_last.push_back(1);
  Expr values = images.transpose(channels_last).merge(0, images.rank() - 1).gather(0, row);
  if (weight) values = values * with_last_axis(weight->cast(values.dtype()));
  return is_inside ? where(with_last_axis(*is_inside), values, 0) : values;
}

Expr sample_points(const Expr& images, const Expr& image, const std::vector<Expr>& coordinates, Filter filter,
                   Outside outside) {
  const Expr taps = weighted_taps(images, image, coordinates, filter, outside);
  const ir::Extents axes{taps.rank() - 2};
  return (filter == Filter::kNearest ? taps : taps.reduce(ir::ReduceKind::kSum, axes)).squeeze(axes);
}

Expr channels_first(const Expr& x) {
  ir::Extents order = axes_between(0, x.rank() - 1);
  order.insert(order.begin() + 1, x.rank() - 1);
  return x.transpose(order);
}

std::vector<Operator> sampling() {
  return {{"AffineGrid", affine_grid, Arithmetic::kWide}, {"GridSample", grid_sample, Arithmetic::kWide}};
}

}  // namespace tenon::onnx
