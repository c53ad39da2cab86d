#pragma once

// Reading images between their elements. A point is read through its taps, the elements around it, which lie
// along axes of their own so that one gather and one reduction do all the work.

#include <vector>

#include "import/onnx/expr.h"

namespace tenon::onnx {

enum class Filter : uint8_t { kNearest, kLinear, kCubic };

// What lies outside an image.
enum class Outside : uint8_t { kZero, kEdge, kMirrorOnCentres, kMirrorOnBorders };

// The cubic convolution kernel with the coefficient `a`.
Expr cubic_weight(const Expr& distance, double a);

// `images` is [N, C, spatial...], of a float type. The int64 `image` and the `coordinates`, one for each
// spatial axis and in elements, have one rank and broadcast to [points...].
// Gives [points..., taps, C]: each tap's value times its weight.
Expr weighted_taps(const Expr& images, const Expr& image, const std::vector<Expr>& coordinates, Filter filter,
                   Outside outside);

// The sums of those: [points..., C].
Expr sample_points(const Expr& images, const Expr& image, const std::vector<Expr>& coordinates, Filter filter,
                   Outside outside);

// [N, others..., C] -> [N, C, others...]
Expr channels_first(const Expr& x);

}  // namespace tenon::onnx
