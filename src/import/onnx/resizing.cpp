// Resize and Upsample, one axis at a time. Coordinates are worked out in FP32 by the specification's
// formulas, as ONNX Runtime does, so that both pick the same element at a tie. For fixed shapes they fold
// into tables.

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "import/onnx/operators.h"
#include "import/onnx/sampling.h"

namespace tenon::onnx {
namespace {

using ir::Dim;

// Before opset 11: up when shrinking, and down when growing.
constexpr const char* kOldRounding = "old";

struct Method {
  std::string mode;
  std::string transformation = "asymmetric";
  std::string rounding = kOldRounding;
  double cubic_coefficient = 0;
  double extrapolation = 0;
  bool excludes_outside = false;
  bool antialiases = false;
  // From opset 19 on, the corners of a scaled axis are those of its length before rounding.
  bool aligns_unrounded = false;
};

// The part of an axis that is resized, from 0 to 1.
struct Crop {
  Expr start, end;
};

struct Axis {
  int64_t axis = 0;
  Dim from, to;
  std::optional<Expr> scale;  // Unless it is to / from.
  std::optional<Crop> crop;
};

Expr as_float(Emitter& emitter, const Dim& size) { return size_value(emitter, size).cast(DType::kFp32); }

Expr scale_of(Emitter& emitter, const Axis& axis) {
  return axis.scale ? *axis.scale : as_float(emitter, axis.to) / as_float(emitter, axis.from);
}

// Where each output element lies in the input.
Expr source_coordinates(Emitter& emitter, const Axis& axis, const Method& method) {
  const std::string& transformation = method.transformation;
  const Expr x = iota(emitter, axis.to).cast(DType::kFp32);
  const Expr from = as_float(emitter, axis.from);
  const Expr to = as_float(emitter, axis.to);
  const Expr scale = scale_of(emitter, axis);
  if (transformation == "asymmetric") return x / scale;
  if (transformation == "tf_half_pixel_for_nn") return (x + 0.5) / scale;
  if (transformation == "align_corners") {
    const Expr length = method.aligns_unrounded && axis.scale ? scale * from : to;
    return where(length > 1, x * (from - 1) / (length - 1), 0);
  }
  if (transformation == "tf_crop_and_resize") {
    const auto [start, end] = axis.crop.value_or(Crop{x.scalar(0), x.scalar(1)});
    const Expr step = x * (end - start) * (from - 1) / (to - 1);
    return where(to > 1, start * (from - 1) + step, 0.5 * (start + end) * (from - 1));
  }
  if (transformation == "half_pixel_symmetric") {
    // ONNX Runtime takes this one sum in FP64.
    const Expr offset = (from / 2 * (1 - to / (scale * from))).cast(DType::kFp64);
    return (offset + (x + 0.5).cast(DType::kFp64) / scale.cast(DType::kFp64) - 0.5).cast(DType::kFp32);
  }
  const Expr centred = (x + 0.5) / scale - 0.5;
  return transformation == "pytorch_half_pixel" ? where(to > 1, centred, 0) : centred;
}

Expr sample(const Expr& x, const Axis& axis, const Expr& position) {
  return x.gather(axis.axis, clip(position.cast(DType::kInt64), 0, size_value(x.emitter(), axis.from - 1)));
}

Expr nearest(const Expr& coordinates, const Expr& scale, const std::string& rounding) {
  if (rounding == kOldRounding) return where(scale < 1, ceil(coordinates), floor(coordinates));
  if (rounding == "ceil") return ceil(coordinates);
  const Expr below = floor(coordinates);
  if (rounding == "floor") return below;
  // A scale such as 16/7 is not exact, so a tie can miss the half by a bit.
  constexpr double kTieWidth = 1e-6;
  const double threshold = rounding == "round_prefer_floor" ? 0.5 + kTieWidth : 0.5 - kTieWidth;
  return where(coordinates - below > threshold, below + 1, below);
}

Expr filter(const Expr& distance, const Method& method) {
  return method.mode == "linear" ? maximum(1 - distance, 0)
                                 : cubic_weight(distance, method.cubic_coefficient);
}

Expr tap_weights(const Axis& axis, const Expr& positions, const Expr& distances, const Method& method) {
  const Expr weights = filter(distances, method);
  if (!method.excludes_outside) return weights;
  return where((positions < 0) | (positions > as_float(positions.emitter(), axis.from - 1)), 0, weights);
}

int filter_reach(const Method& method) { return method.mode == "linear" ? 1 : 2; }

Expr interpolate(const Expr& x, const Axis& axis, const Expr& wanted, const Method& method) {
  // Beyond the ends, a line's two taps are one element, which is then copied exactly.
  const Expr coordinates =
      method.mode == "linear" ? clip(wanted, 0, as_float(x.emitter(), axis.from - 1)) : wanted;
  std::optional<Expr> sum;
  std::optional<Expr> total_weight;
  for (int tap = 1 - filter_reach(method); tap <= filter_reach(method); ++tap) {
    const Expr position = floor(coordinates) + tap;
    const Expr weight = tap_weights(axis, position, abs(position - coordinates), method)
                            .cast(x.dtype())
                            .along(axis.axis, x.rank());
    const Expr term = sample(x, axis, position) * weight;
    sum = sum ? *sum + term : term;
    total_weight = total_weight ? *total_weight + weight : weight;
  }
  return method.excludes_outside ? *sum / *total_weight : *sum;
}

// The filter widens as the axis shrinks, so its taps are many, and lie along an axis of their own.
Expr antialias(const Expr& x, const Axis& axis, const Expr& coordinates, const Method& method) {
  Emitter& emitter = x.emitter();
  const Expr scale = minimum(scale_of(emitter, axis), 1);
  const Dim reach = axis.scale ? read_sizes(ceil(filter_reach(method) / scale).cast(DType::kInt64)).front()
                               : filter_reach(method) * max(ceil_div(axis.from, max(axis.to, 1)), 1);
  const Expr centres = coordinates.along(0, 2);
  const Expr positions =
      floor(centres) + iota(emitter, 2 * reach).cast(DType::kFp32) - as_float(emitter, reach - 1);
  const Expr weights = tap_weights(axis, positions, abs(positions - centres) * scale, method).cast(x.dtype());
  ir::Shape placed(x.rank() + 1, 1);
  std::ranges::copy(weights.shape(), placed.begin() + axis.axis);
  const Expr shares = (weights / weights.reduce(ir::ReduceKind::kSum, {1})).reshape(placed);
  return (sample(x, axis, positions) * shares)
      .reduce(ir::ReduceKind::kSum, {axis.axis + 1})
      .squeeze({axis.axis + 1});
}

// The factor, if the axis only has each element repeated.
std::optional<Dim> repetition(const Axis& axis, const Method& method) {
  const Dim factor = floor_div(axis.to, axis.from);
  if (!factor.is_constant() || factor * axis.from != axis.to) return std::nullopt;
  if (axis.scale && known_number(*axis.scale) != static_cast<double>(factor.constant())) return std::nullopt;
  if (axis.crop && (known_number(axis.crop->start) != 0 || known_number(axis.crop->end) != 1))
    return std::nullopt;
  const bool from_corner =
      method.transformation == "asymmetric" || method.transformation == "tf_half_pixel_for_nn";
  const bool from_centre = !from_corner && method.transformation.find("half_pixel") != std::string::npos;
  const bool repeats = from_corner ? method.rounding == "floor" || method.rounding == kOldRounding
                                   : from_centre && method.rounding.starts_with("round");
  return factor == 1 || (method.mode == "nearest" && repeats) ? std::optional(factor) : std::nullopt;
}

Expr resize_axis(Node& node, const Expr& x, const Axis& axis, const Method& method) {
  if (const std::optional<Dim> factor = repetition(axis, method)) {
    if (*factor == 1) return x;
    return x.split(axis.axis, {axis.from, 1}).stretch(axis.axis + 1, *factor).merge(axis.axis, axis.axis + 2);
  }
  if (axis.to == 0) return x.slice(axis.axis, 0, 0);
  node.require_at_most(min(axis.to, 1), axis.from, "elements to sample");
  const Expr coordinates = source_coordinates(x.emitter(), axis, method);
  const Expr y = method.mode == "nearest"
                     ? sample(x, axis, nearest(coordinates, scale_of(x.emitter(), axis), method.rounding))
                     : (method.antialiases ? antialias : interpolate)(x, axis, coordinates, method);
  if (method.transformation != "tf_crop_and_resize") return y;
  const Expr is_outside = (coordinates < 0) | (coordinates > as_float(x.emitter(), axis.from - 1));
  return where(is_outside.along(axis.axis, x.rank()), method.extrapolation, y);
}

// The cubic filter overshoots, so they saturate.
Expr nearest_integers(const Expr& y, DType dtype) {
  const int bits = bits_of(dtype) - (is_signed_integer(dtype) ? 1 : 0);
  const double beyond = std::ldexp(1, bits);
  return clip(y.apply(ir::Elementwise{ir::ScalarOp::kRound}), is_signed_integer(dtype) ? -beyond : 0,
              std::floor(std::nextafter(beyond, 0)));
}

Expr resize_axes(Node& node, const Expr& x, const std::vector<Axis>& axes, const Method& method) {
  const bool interpolates = method.mode != "nearest";
  const bool is_whole = !is_float(x.dtype());
  Expr y = interpolates ? x.cast(is_whole ? DType::kFp64 : ir::compute_type(x.dtype())) : x;
  for (const Axis& axis : axes) y = resize_axis(node, y, axis, method);
  return (interpolates && is_whole ? nearest_integers(y, x.dtype()) : y).cast(x.dtype());
}

Dim scaled_size(const Dim& size, const Expr& factor) {
  require_all((factor > 0) & (factor < kInfinity), "positive scales");
  const std::optional<double> known = known_number(factor);
  if (!known) return read_sizes((as_float(factor.emitter(), size) * factor).cast(DType::kInt64)).front();
  const auto scale = static_cast<float>(*known);
  if (size.is_constant()) return ir::convert<int64_t>(static_cast<float>(size.constant()) * scale);
  // A formula needs a fraction: the simplest one that rounds to the scale.
  for (int64_t denominator = 1; denominator <= 1 << 24; ++denominator) {
    const double numerator = std::round(double{scale} * static_cast<double>(denominator));
    if (static_cast<float>(numerator / static_cast<double>(denominator)) != scale) continue;
    return floor_div(size * ir::convert<int64_t>(numerator), denominator);
  }
  throw bad_input("the scale {} is too small for a dynamic size", scale);
}

std::vector<Axis> by_scales(const Expr& x, const ir::Extents& positions, const Expr& vector) {
  const Exprs scales = elements_of(vector.cast(DType::kFp32));
  expect_count("scales", scales.size(), positions.size());
  std::vector<Axis> axes;
  for (size_t i = 0; i < positions.size(); ++i) {
    axes.push_back(
        {positions[i], x.size(positions[i]), scaled_size(x.size(positions[i]), scales[i]), scales[i]});
  }
  return axes;
}

std::vector<Axis> by_sizes(const Expr& x, const ir::Extents& positions, const ir::Shape& sizes) {
  expect_count("sizes", sizes.size(), positions.size());
  std::vector<Axis> axes;
  for (size_t i = 0; i < positions.size(); ++i)
    axes.push_back({positions[i], x.size(positions[i]), sizes[i]});
  return axes;
}

void keep_aspect_ratio(Emitter& emitter, std::vector<Axis>& axes, bool fits_inside) {
  if (axes.empty()) return;
  Expr scale = scale_of(emitter, axes.front());
  for (const Axis& axis : axes) scale = (fits_inside ? minimum : maximum)(scale, scale_of(emitter, axis));
  for (Axis& axis : axes) {
    axis.scale = scale;
    axis.to = read_sizes(floor(scale * as_float(emitter, axis.from) + 0.5).cast(DType::kInt64)).front();
  }
}

// Also Resize in opset 10.
Expr upsample(Node& node) {
  const Expr x = node.input(0);
  const auto listed = [&](const std::vector<float>& scales) {
    return constant(node.emitter(), ir::Tensor::from(DType::kFp32, {std::ssize(scales)}, scales));
  };
  node.fix_length(1, x.rank());
  const Expr scales = node.opset() < 9 ? listed(node.required<std::vector<float>>("scales")) : node.input(1);
  return resize_axes(node, x, by_scales(x, axes_between(0, x.rank()), scales),
                     {.mode = node.choice("mode", {"nearest", "linear"})});
}

Method read_method(Node& node) {
  return {
      .mode = node.choice("mode", {"nearest", "linear", "cubic"}),
      .transformation =
          node.choice("coordinate_transformation_mode",
                      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                       "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
      .rounding = node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      .cubic_coefficient = node.real("cubic_coeff_a", -0.75),
      .extrapolation = node.real("extrapolation_value", 0),
      .excludes_outside = node.flag("exclude_outside"),
      .antialiases = node.flag("antialias"),
      .aligns_unrounded = node.opset() >= 19,
  };
}

Expr resize(Node& node) {
  if (node.opset() < 11) return upsample(node);
  const Expr x = node.input(0);
  const Method method = read_method(node);
  // An empty tensor also stands for an input that is left out.
  const auto is_given = [&](size_t position) {
    return node.optional_input(position) && ir::product(node.input(position).shape()) != 0;
  };
  if (is_given(2) == is_given(3))
    throw bad_input("it needs either scales or sizes, but was given {}", is_given(2) ? "both" : "neither");
  const ir::Extents positions =
      to_axes(node.find<ir::Extents>("axes").value_or(axes_between(0, x.rank())), x.rank());
  node.fix_length(is_given(2) ? 2 : 3, std::ssize(positions));
  std::vector<Axis> axes =
      is_given(2) ? by_scales(x, positions, node.input(2)) : by_sizes(x, positions, node.sizes(3));
  const std::string policy =
      node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy != "stretch" && is_given(3)) keep_aspect_ratio(node.emitter(), axes, policy == "not_larger");
  if (is_given(1) && method.transformation == "tf_crop_and_resize") {
    const Exprs roi = elements_of(node.input(1).cast(DType::kFp32));
    expect_count("roi", roi.size(), 2 * axes.size());
    for (size_t i = 0; i < axes.size(); ++i) axes[i].crop = {roi[i], roi[i + axes.size()]};
  }
  return resize_axes(node, x, axes, method);
}

}  // namespace

std::vector<Operator> resizing() { return {{"Resize", resize}, {"Upsample", upsample}}; }

}  // namespace tenon::onnx
