// Pooling over boxes of an image. Boxes differ in size, so each bin takes as many samples as the largest
// needs, and leaves out those that are not its own.

#include "base/error.h"
#include "import/onnx/gathering.h"
#include "import/onnx/operators.h"
#include "import/onnx/sampling.h"

namespace tenon::onnx {
namespace {

using ir::Dim;
using ir::ReduceKind;

// Samples are laid out as [boxes, bins down, bins across, samples down, samples across].
constexpr int kRank = 5;
constexpr int kFirstBinAxis = 1;
constexpr int kFirstSampleAxis = 3;

Expr images_input(Node& node) {
  const Expr x = node.input(0);
  if (x.rank() != 4) throw bad_input("it needs an input of 4 axes, but was given {}", x);
  return x;
}

// One number for each box.
Expr box_column(Node& node, int64_t columns, int64_t column) {
  const Expr boxes = node.input_of_rank(1, 2);
  return boxes.with_sizes({boxes.size(0), columns}, fmt::format("{} numbers for each box", columns))
      .slice(1, column, 1)
      .squeeze({1})
      .along(0, kRank);
}

Expr counted_along(const Expr& like, int axis, const Dim& count) {
  return iota(like.emitter(), count).cast(like.dtype()).along(axis, kRank);
}

Dim largest(const Expr& counts) {
  const Expr whole = counts.cast(DType::kInt64).reduce(ReduceKind::kMax, axes_between(0, kRank));
  return read_sizes(maximum(whole, 0)).front();
}

Expr with_unit_axes(const Expr& x, int count) {
  ir::Shape shape = x.shape();
  shape.resize(shape.size() + count, 1);
  return x.reshape(shape);
}

Expr roi_align(Node& node) {
  const Expr x = images_input(node);
  const std::string_view old_way = "output_half_pixel";
  const bool is_centred =
      node.opset() >= 16 && node.choice("coordinate_transformation_mode", {"half_pixel", old_way}) != old_way;
  const int64_t ratio = node.integer("sampling_ratio", 0);
  if (ratio < 0) throw bad_input("attribute 'sampling_ratio' must not be negative, but is {}", ratio);
  const auto edge = [&](int64_t column) {
    return box_column(node, 4, column) * node.real("spatial_scale", 1) - (is_centred ? 0.5 : 0);
  };

  Exprs coordinates;
  Expr count = x.scalar(1);
  Expr is_own = truth_value(node.emitter(), true);
  Expr is_inside = is_own;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t bins = node.positive(axis == 0 ? "output_height" : "output_width", 1);
    const Expr start = edge(1 - axis);
    const Expr length = edge(3 - axis) - start;
    const Expr bin_size = (is_centred ? length : maximum(length, 1)) / static_cast<double>(bins);
    const Expr samples = ratio > 0 ? x.scalar(static_cast<double>(ratio)) : maximum(ceil(bin_size), 0);
    const Expr sample = counted_along(x, kFirstSampleAxis + axis, ratio > 0 ? ratio : largest(samples));
    const Expr position = start + counted_along(x, kFirstBinAxis + axis, bins) * bin_size +
                          (sample + 0.5) * bin_size / maximum(samples, 1);
    const Expr size = size_value(node.emitter(), x.size(2 + axis)).cast(x.dtype());
    coordinates.push_back(clip(position, 0, size - 1));
    count = count * samples;
    is_own = is_own & (sample < samples);
    is_inside = is_inside & (position >= -1) & (position <= size);
  }

  const Expr image = checked_positions(node.input(2), x.size(0)).along(0, kRank);
  const Expr taps = where(with_unit_axes(is_inside, 2),
                          weighted_taps(x, image, coordinates, Filter::kLinear, Outside::kEdge), 0);
  const auto pooled = [&](ReduceKind kind, double otherwise) {
    return where(with_unit_axes(is_own, 2), taps, otherwise).reduce(kind, {3, 4, 5});
  };
  // The maximum is that of the weighted taps, not of their sums, as the specification's own tests have it.
  count = with_unit_axes(count, 2);
  const Expr y = node.choice("mode", {"avg", "max"}) == "avg"
                     ? pooled(ReduceKind::kSum, 0) / maximum(count, 1)
                     : where(count > 0, pooled(ReduceKind::kMax, -kInfinity), 0);
  return channels_first(y.squeeze({3, 4, 5}));
}

Expr max_roi_pool(Node& node) {
  const Expr x = images_input(node);
  const auto bins = node.required<ir::Extents>("pooled_shape");
  expect_count("pooled_shape", bins.size(), 2);
  const auto edge = [&](int64_t column) {
    const Expr exact = box_column(node, 5, column) * node.real("spatial_scale", 1);
    return where(exact < 0, ceil(exact - 0.5), floor(exact + 0.5));
  };

  Exprs coordinates;
  Expr is_empty = truth_value(node.emitter(), false);
  for (int axis = 0; axis < 2; ++axis) {
    node.require_at_most(1, bins[axis], "a positive pooled_shape");
    const Expr start = edge(2 - axis);
    const Expr bin_size = maximum(edge(4 - axis) - start + 1, 1) / static_cast<double>(bins[axis]);
    const Expr bin = counted_along(x, kFirstBinAxis + axis, bins[axis]);
    const Expr size = size_value(node.emitter(), x.size(2 + axis)).cast(x.dtype());
    const Expr first = clip(start + floor(bin * bin_size), 0, size);
    const Expr end = clip(start + ceil((bin + 1) * bin_size), 0, size);
    // A small bin reads its last element several times.
    coordinates.push_back(
        minimum(first + counted_along(x, kFirstSampleAxis + axis, largest(end - first)), end - 1));
    is_empty = is_empty | (end <= first);
  }
  const Expr image = checked_positions(box_column(node, 5, 0).cast(DType::kInt64), x.size(0));
  const Expr maxima =
      sample_points(x, image, coordinates, Filter::kNearest, Outside::kEdge).reduce(ReduceKind::kMax, {3, 4});
  return channels_first(where(with_unit_axes(is_empty, 1), 0, maxima).squeeze({3, 4}));
}

}  // namespace

std::vector<Operator> regions_of_interest() {
  return {{"MaxRoiPool", max_roi_pool, Arithmetic::kWide}, {"RoiAlign", roi_align, Arithmetic::kWide}};
}

}  // namespace tenon::onnx
