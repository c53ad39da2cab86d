// Fourier transforms and their windows. All of it is worked out in FP64, since a spectrum's small values are
// differences of large ones. A complex tensor has a last axis of size 2, and a real one of size 1.

#include <cmath>
#include <numbers>

#include "base/error.h"
#include "import/onnx/operators.h"
#include "import/onnx/products.h"
#include "import/onnx/run_time_axes.h"

namespace tenon::onnx {
namespace {

using ir::Dim;

constexpr double kTurn = 2 * std::numbers::pi;

Expr as_double(Emitter& emitter, const Dim& size) { return size_value(emitter, size).cast(DType::kFp64); }

// [rows, parts, columns, 2]: what multiplies a number by exp(i * row * column / period * turn).
Expr rotations(Emitter& emitter, const Dim& rows, const Dim& parts, const Dim& columns, const Dim& period,
               double turn) {
  const Expr steps = iota(emitter, rows).along(0, 4) * iota(emitter, columns).along(2, 4);
  const Expr quarters = iota(emitter, parts).along(1, 4) - iota(emitter, 2);
  const Expr angle =
      (steps % size_value(emitter, period)).cast(DType::kFp64) / as_double(emitter, period) * turn;
  return cos(angle + quarters.cast(DType::kFp64) * (kTurn / 4));
}

// The largest that is not above the square root, or 1 if splitting does not pay.
int64_t factor_of(const Dim& length) {
  constexpr int64_t kLongestWhole = 64;
  if (!length.is_constant() || length.constant() <= kLongestWhole) return 1;
  auto factor = static_cast<int64_t>(std::sqrt(length.constant()));
  while (length.constant() % factor != 0) --factor;
  return factor;
}

// [..., length, parts] -> [..., length, 2], as matrix products. A long signal is folded into a rectangle,
// whose columns and then rows are transformed (Cooley and Tukey).
Expr transform(const Expr& x, double turn) {
  Emitter& emitter = x.emitter();
  const int axis = x.rank() - 2;
  const Dim length = x.size(axis);
  const int64_t rows = factor_of(length);
  if (rows == 1) {
    const Expr matrix = rotations(emitter, length, x.size(axis + 1), length, length, turn);
    return multiply(x.merge(axis, axis + 2), matrix.merge(2, 4).merge(0, 2)).split(axis, {length, 2});
  }
  const Dim columns = floor_div(length, rows);
  const Expr by_column = transform(x.split(axis, {rows, columns}).swap_axes(axis, axis + 1), turn);
  const Expr twiddles = rotations(emitter, columns, 2, rows, length, turn).swap_axes(1, 2);
  const Expr twiddled = by_column.slice(axis + 2, 0, 1) * twiddles.slice(2, 0, 1).squeeze({2}) +
                        by_column.slice(axis + 2, 1, 1) * twiddles.slice(2, 1, 1).squeeze({2});
  return transform(twiddled.swap_axes(axis, axis + 1), turn).swap_axes(axis, axis + 1).merge(axis, axis + 2);
}

Expr forward(const Expr& x, bool is_one_sided) {
  const int axis = x.rank() - 2;
  const Expr spectrum = transform(x, -kTurn);
  return is_one_sided ? spectrum.slice(axis, 0, floor_div(x.size(axis), 2) + 1) : spectrum;
}

Expr inverse(const Expr& x, bool is_one_sided) {
  const int axis = x.rank() - 2;
  const Expr length = as_double(x.emitter(), x.size(axis));
  if (!is_one_sided) return transform(x, kTurn) / length;
  // A bin also stands for its mirror image, unless it is its own.
  const Expr twice = iota(x.emitter(), x.size(axis)).cast(DType::kFp64).along(0, 2) * 2;
  const Expr counted = where(twice > length, 0, where(equal(twice, 0) | equal(twice, length), x, x * 2));
  return transform(counted, kTurn).slice(axis + 1, 0, 1) / length;
}

Expr signal_input(Node& node) {
  const Expr x = node.input_of_rank(0, 2);
  node.require_at_most(1, x.size(x.rank() - 1), "a last axis of size 1 or 2");
  node.require_at_most(x.size(x.rank() - 1), 2, "a last axis of size 1 or 2");
  return x.cast(DType::kFp64);
}

Expr dft(Node& node) {
  const Expr x = signal_input(node);
  const bool is_inverse = node.flag("inverse");
  const bool is_one_sided = node.flag("onesided");
  const int last = x.rank() - 2;
  const std::optional<Dim> given_length = node.optional_input(1) ? std::optional(node.size(1)) : std::nullopt;
  const auto along = [&](int64_t axis) {
    const Dim usual = is_inverse && is_one_sided ? 2 * (x.size(axis) - 1) : x.size(axis);
    const Dim length = given_length.value_or(usual);
    node.require_at_most(1, length, "a length of at least 1");
    const Expr signal = x.swap_axes(axis, last).with_length(last, length);
    return (is_inverse ? inverse : forward)(signal, is_one_sided).swap_axes(axis, last);
  };
  const Expr usual_axis = size_value(node.emitter(), node.opset() < 20 ? node.integer("axis", 1) : -2);
  const Expr axis = node.opset() < 20 ? usual_axis : node.optional_input(2).value_or(usual_axis);
  return on_axis(axis, x.rank(), last + 1, along).cast(node.input(0).dtype());
}

Expr stft(Node& node) {
  const Expr x = signal_input(node);
  const int axis = x.rank() - 2;
  const Dim step = node.size(1);
  const std::optional<Expr> window = node.optional_input(2);
  const Dim usual = window ? ir::product(window->shape()) : x.size(axis);
  const Dim given = node.optional_input(3) ? node.size(3) : usual;
  if (window) node.require_equal(given, usual, "a window of its frame_length");
  const Dim length = window ? simpler(usual, given) : given;
  node.require_at_most(1, min(step, length), "a positive frame_step and frame_length");
  node.require_at_most(length, x.size(axis), "a signal of at least one frame");
  const Expr starts = iota(node.emitter(), floor_div(x.size(axis) - length, step) + 1).along(0, 2) *
                      size_value(node.emitter(), step);
  Expr frames = x.gather(axis, starts + iota(node.emitter(), length));
  if (window) frames = frames * window->cast(DType::kFp64).reshape({length, 1});
  return forward(frames, node.flag("onesided", true)).cast(node.input(0).dtype());
}

Expr as_output(Node& node, const Expr& x) { return x.cast(to_dtype(node.integer("output_datatype", 1))); }

// a - b cos(t) + c cos(2 t), over one turn.
Expr cosine_window(Node& node, double a, double b, double c = 0) {
  const Dim size = node.size(0);
  const Expr period = as_double(node.emitter(), node.flag("periodic", true) ? size : size - 1);
  const Expr angle = iota(node.emitter(), size).cast(DType::kFp64) * kTurn / period;
  return as_output(node, a - b * cos(angle) + c * cos(2 * angle));
}

Expr hamming_window(Node& node) {
  if (node.opset() < 29) return cosine_window(node, 25.0 / 46, 21.0 / 46);
  return cosine_window(node, node.real("alpha", 0.54F), node.real("beta", 0.46F));
}

// Triangles between edges that are evenly spaced in mels, and rounded down to bins of the spectrum.
Expr mel_weight_matrix(Node& node) {
  Emitter& emitter = node.emitter();
  const Dim bands = node.size(0);
  const Dim length = node.size(1);
  const auto number = [&](size_t position) { return node.input(position).cast(DType::kFp64).reshape({}); };
  const Expr lowest = log(1 + number(3) / 700);
  const Expr step = (log(1 + number(4) / 700) - lowest) / as_double(emitter, bands + 2);
  const Expr hertz = 700 * (exp(lowest + iota(emitter, bands + 2).cast(DType::kFp64) * step) - 1);
  const Expr edges = floor(as_double(emitter, length + 1) * hertz / number(2));
  const Expr left = edges.slice(0, 0, bands);
  const Expr centre = edges.slice(0, 1, bands);
  const Expr right = edges.slice(0, 2, bands);
  const Expr bin = iota(emitter, floor_div(length, 2) + 1).cast(DType::kFp64).along(0, 2);
  const Expr slope = where(bin < centre, (bin - left) / maximum(centre - left, 1),
                           (right - bin) / maximum(right - centre, 1));
  return as_output(node, where(equal(bin, centre), 1, maximum(slope, 0)));
}

}  // namespace

std::vector<Operator> signals() {
  return {
      {"BlackmanWindow", [](Node& node) { return cosine_window(node, 0.42, 0.5, 0.08); }},
      {"DFT", dft},
      {"HammingWindow", hamming_window},
      {"HannWindow", [](Node& node) { return cosine_window(node, 0.5, 0.5); }},
      {"MelWeightMatrix", mel_weight_matrix},
      {"STFT", stft},
  };
}

}  // namespace tenon::onnx
