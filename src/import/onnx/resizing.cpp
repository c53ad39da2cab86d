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

struct Method {
  std::string mode;
  std::string transformation = "asymmetric";
  std::string rounding = "floor";
  double cubic_coefficient = 0;
  double extrapolation = 0;
  bool excludes_outside = false;
  bool antialiases = false;
};

struct Axis {
  int64_t axis = 0;
  Dim from, to;
  std::optional<float> scale;  // Unless it is to / from.
  float crop_start = 0, crop_end = 1;
};

Expr as_real(Emitter& emitter, const Dim& size) { return size_value(emitter, size).cast(DType::kFp32); }

// Where each output element lies in the input.
Expr source_coordinates(Emitter& emitter, const Axis& axis, const std::string& transformation) {
  const Expr x = iota(emitter, axis.to).cast(DType::kFp32);
  const Expr from = as_real(emitter, axis.from);
  const Expr to = as_real(emitter, axis.to);
  const Expr scale = axis.scale ? x.scalar(*axis.scale) : to / from;
  if (transformation == "asymmetric") return x / scale;
  if (transformation == "tf_half_pixel_for_nn") return (x + 0.5) / scale;
  if (transformation == "align_corners") return x * (from - 1) / maximum(to - 1, 1);
  if (transformation == "tf_crop_and_resize") {
    const Expr step = x * (axis.crop_end - axis.crop_start) * (from - 1) / (to - 1);
    return where(to > 1, axis.crop_start * (from - 1) + step,
                 0.5 * (axis.crop_start + axis.crop_end) * (from - 1));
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

Expr nearest(const Expr& coordinates, const std::string& rounding) {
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

// Below 1 where antialiasing widens the filter.
double filter_scale(const Axis& axis, const Method& method) {
  if (!method.antialiases) return 1;
  if (axis.scale) return std::min(*axis.scale, 1.0F);
  if (!axis.from.is_constant() || !axis.to.is_constant())
    throw bad_input("antialiasing needs scales, or fixed sizes");
  return std::min(static_cast<double>(axis.to.constant()) / static_cast<double>(axis.from.constant()), 1.0);
}

Expr interpolate(const Expr& x, const Axis& axis, const Expr& coordinates, const Method& method) {
  const double scale = filter_scale(axis, method);
  const auto reach = static_cast<int64_t>(std::ceil((method.mode == "linear" ? 1 : 2) / scale));
  const Expr last = as_real(x.emitter(), axis.from - 1);
  const Expr base = floor(coordinates);
  std::optional<Expr> sum;
  std::optional<Expr> total_weight;
  for (int64_t tap = 1 - reach; tap <= reach; ++tap) {
    const Expr position = base + static_cast<double>(tap);
    Expr weight = filter(abs(position - coordinates) * scale, method);
    if (method.excludes_outside) weight = where((position < 0) | (position > last), 0, weight);
    weight = weight.cast(x.dtype()).along(axis.axis, x.rank());
    const Expr term = sample(x, axis, position) * weight;
    sum = sum ? *sum + term : term;
    total_weight = total_weight ? *total_weight + weight : weight;
  }
  return method.excludes_outside || scale < 1 ? *sum / *total_weight : *sum;
}

// The factor, if the axis only has each element repeated.
std::optional<Dim> repetition(const Axis& axis, const Method& method) {
  const Dim factor = floor_div(axis.to, axis.from);
  if (!factor.is_constant() || factor * axis.from != axis.to) return std::nullopt;
  if ((axis.scale && *axis.scale != static_cast<float>(factor.constant())) || axis.crop_start != 0 ||
      axis.crop_end != 1) {
    return std::nullopt;
  }
  const bool from_corner =
      method.transformation == "asymmetric" || method.transformation == "tf_half_pixel_for_nn";
  const bool from_centre = !from_corner && method.transformation.find("half_pixel") != std::string::npos;
  const bool repeats =
      from_corner ? method.rounding == "floor" : from_centre && method.rounding.starts_with("round");
  return factor == 1 || (method.mode == "nearest" && repeats) ? std::optional(factor) : std::nullopt;
}

Expr resize_axis(Node& node, const Expr& x, const Axis& axis, const Method& method) {
  if (const std::optional<Dim> factor = repetition(axis, method)) {
    if (*factor == 1) return x;
    return x.split(axis.axis, {axis.from, 1}).stretch(axis.axis + 1, *factor).merge(axis.axis, axis.axis + 2);
  }
  if (axis.to == 0) return x.slice(axis.axis, 0, 0);
  node.require_at_most(min(axis.to, 1), axis.from, "elements to sample");
  const Expr coordinates = source_coordinates(x.emitter(), axis, method.transformation);
  const Expr y = method.mode == "nearest" ? sample(x, axis, nearest(coordinates, method.rounding))
                                          : interpolate(x, axis, coordinates, method);
  if (method.transformation != "tf_crop_and_resize") return y;
  const Expr is_outside = (coordinates < 0) | (coordinates > as_real(x.emitter(), axis.from - 1));
  return where(is_outside.along(axis.axis, x.rank()), method.extrapolation, y);
}

Expr resize_axes(Node& node, const Expr& x, const std::vector<Axis>& axes, const Method& method) {
  const bool interpolates = method.mode != "nearest";
  if (interpolates && !is_float(x.dtype()))
    throw bad_input("{} interpolation is not supported for {}", method.mode, x);
  Expr y = interpolates ? x.cast(ir::compute_type(x.dtype())) : x;
  for (const Axis& axis : axes) y = resize_axis(node, y, axis, method);
  return y.cast(x.dtype());
}

Dim scaled_size(const Dim& size, float scale) {
  if (!(scale > 0) || std::isinf(scale)) throw bad_input("its scales must be positive, but one is {}", scale);
  if (size.is_constant()) return ir::convert<int64_t>(static_cast<float>(size.constant()) * scale);
  // A formula needs a fraction: the simplest one that rounds to the scale.
  for (int64_t denominator = 1; denominator <= 1 << 24; ++denominator) {
    const double numerator = std::round(double{scale} * static_cast<double>(denominator));
    if (static_cast<float>(numerator / static_cast<double>(denominator)) != scale) continue;
    return floor_div(size * ir::convert<int64_t>(numerator), denominator);
  }
  throw bad_input("the scale {} is too small for a dynamic size", scale);
}

std::vector<Axis> by_scales(const Expr& x, const ir::Extents& positions, const std::vector<float>& scales) {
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

void keep_aspect_ratio(std::vector<Axis>& axes, bool fits_inside) {
  std::vector<float> scales;
  for (const Axis& axis : axes) {
    if (!axis.from.is_constant() || !axis.to.is_constant() || axis.from == 0) {
      throw bad_input("keeping the aspect ratio is supported only for fixed sizes that are not zero");
    }
    scales.push_back(static_cast<float>(axis.to.constant()) / static_cast<float>(axis.from.constant()));
  }
  for (Axis& axis : axes) {
    axis.scale = fits_inside ? std::ranges::min(scales) : std::ranges::max(scales);
    axis.to = std::llround(*axis.scale * static_cast<float>(axis.from.constant()));
  }
}

// Also Resize in opset 10.
Expr upsample(Node& node) {
  const Expr x = node.input(0);
  const std::vector<float> scales =
      node.opset() < 9 ? node.required<std::vector<float>>("scales") : node.constant(1).to_vector<float>();
  Method method{.mode = node.choice("mode", {"nearest", "linear"})};
  Expr y = x;
  for (const Axis& axis : by_scales(x, axes_between(0, x.rank()), scales)) {
    method.rounding = *axis.scale < 1 ? "ceil" : "floor";
    y = resize_axes(node, y, {axis}, method);
  }
  return y;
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
  std::vector<Axis> axes = is_given(2) ? by_scales(x, positions, node.constant(2).to_vector<float>())
                                       : by_sizes(x, positions, node.sizes(3));
  const std::string policy =
      node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy != "stretch" && is_given(3)) keep_aspect_ratio(axes, policy == "not_larger");
  if (is_given(1) && method.transformation == "tf_crop_and_resize") {
    const std::vector<float> roi = node.constant(1).to_vector<float>();
    expect_count("roi", roi.size(), 2 * axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      axes[i].crop_start = roi[i];
      axes[i].crop_end = roi[i + axes.size()];
    }
  }
  return resize_axes(node, x, axes, method);
}

}  // namespace

std::vector<Operator> resizing() { return {{"Resize", resize}, {"Upsample", upsample}}; }

}  // namespace tenon::onnx
