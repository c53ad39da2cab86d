// Convolution and pooling.

#include <algorithm>

#include "base/error.h"
#include "import/onnx/operators.h"

namespace tenon::onnx {
namespace {

using ir::Dim;
using ir::Extents;
using ir::Shape;

Extents read_list(Node& node, std::string_view name, size_t count, int64_t least) {
  Extents values = node.find<Extents>(name).value_or(Extents());
  if (values.empty()) values.assign(count, least);
  expect_count(name, values.size(), count);
  if (std::ranges::min(values) < least) {
    throw bad_input("its {} must be at least {}, but are {}", name, least, bracketed(values));
  }
  return values;
}

// With the pads as written, and no output yet.
ir::Window read_window(Node& node, const Extents& kernel) {
  const Extents pads = read_list(node, "pads", 2 * kernel.size(), 0);
  return {.kernel = kernel,
          .strides = read_list(node, "strides", kernel.size(), 1),
          .dilations = read_list(node, "dilations", kernel.size(), 1),
          .pads_before = {pads.begin(), pads.begin() + std::ssize(kernel)},
          .pads_after = {pads.begin() + std::ssize(kernel), pads.end()}};
}

std::string read_auto_pad(Node& node) {
  // Some exporters write an empty string for the default.
  return node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""});
}

Dim span_of(const ir::Window& window, int axis) {
  return (Dim(window.kernel[axis]) - 1) * window.dilations[axis] + 1;
}

// The odd one goes at the end for SAME_UPPER, and otherwise at the start.
void share_padding(ir::Window& window, int axis, const Dim& total, const std::string& auto_pad) {
  window.pads_before[axis] = auto_pad == "SAME_UPPER" ? floor_div(total, 2) : ceil_div(total, 2);
  window.pads_after[axis] = total - window.pads_before[axis];
}

ir::Window slide(Node& node, const Expr& x, const Extents& kernel, bool rounds_up) {
  expect_count("kernel_shape", kernel.size(), x.rank() - 2);
  ir::Window window = read_window(node, kernel);
  const std::string auto_pad = read_auto_pad(node);
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Dim size = x.size(axis + 2);
    const int64_t stride = window.strides[axis];
    if (auto_pad.starts_with("SAME")) {
      window.output.push_back(ceil_div(size, stride));
      share_padding(window, axis, max((window.output[axis] - 1) * stride + span_of(window, axis) - size, 0),
                    auto_pad);
      continue;
    }
    if (auto_pad == "VALID") share_padding(window, axis, 0, auto_pad);
    const Dim padded = size + window.pads_before[axis] + window.pads_after[axis];
    const Dim least = span_of(window, axis) - (rounds_up ? stride - 1 : 0);
    node.require_at_most(least, padded,
                         fmt::format("a window that fits its padded input on axis {}", axis + 2));
    // When rounding up, the last window must still start before the padding at the end.
    const Dim last_start =
        rounds_up ? min(padded - least, size + window.pads_before[axis] - 1) : padded - least;
    window.output.push_back(floor_div(last_start, stride) + 1);
  }
  return window;
}

Extents weight_shape(Node& node) {
  const Expr weights = node.input_of_rank(1, 3);
  if (!ir::is_static(weights.shape()) || weights.rank() != node.input(0).rank()) {
    throw bad_input("it needs weights of a fixed shape and of its input's rank, but was given {} for {}",
                    weights, node.input(0));
  }
  Extents shape = ir::evaluate(weights.shape());
  const Extents kernel = node.find<Extents>("kernel_shape").value_or(Extents());
  if (!kernel.empty() && kernel != Extents(shape.begin() + 2, shape.end())) {
    throw bad_input("its kernel_shape is {}, but its weights are {}", bracketed(kernel), weights);
  }
  return shape;
}

Expr with_channels(const Expr& x, const Dim& channels) {
  Shape shape = x.shape();
  shape[1] = channels;
  return x.with_sizes(shape, "as many input channels as its weights take");
}

Expr add_bias(Node& node, const Expr& y) {
  const std::optional<Expr> bias = node.optional_input(2);
  return bias ? y + bias->with_sizes({y.size(1)}, "a bias for each output channel").along(1, y.rank()) : y;
}

Expr conv(Node& node) {
  const Extents weights = weight_shape(node);
  const int64_t groups = node.positive("group", 1);
  const Expr x = with_channels(node.input(0), Dim(weights[1]) * groups);
  const ir::Window window = slide(node, x, {weights.begin() + 2, weights.end()}, false);
  return add_bias(node, x.apply(ir::Conv{window, groups}, {node.input(1)}));
}

// The pads say how much is cut from the full result.
ir::Window transposed_window(Node& node, const Expr& x, const Extents& kernel) {
  ir::Window window = read_window(node, kernel);
  const std::string auto_pad = read_auto_pad(node);
  const Extents extra = read_list(node, "output_padding", kernel.size(), 0);
  Extents wanted = node.find<Extents>("output_shape").value_or(Extents());
  if (std::ssize(wanted) == x.rank()) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty()) expect_count("output_shape", wanted.size(), kernel.size());
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Dim full = (x.size(axis + 2) - 1) * window.strides[axis] + span_of(window, axis) + extra[axis];
    if (!wanted.empty() || auto_pad.starts_with("SAME")) {
      window.output.push_back(wanted.empty() ? x.size(axis + 2) * window.strides[axis] : wanted[axis]);
      share_padding(window, axis, max(full - window.output[axis], 0), auto_pad);
    } else {
      if (auto_pad == "VALID") share_padding(window, axis, 0, auto_pad);
      window.output.push_back(full - window.pads_before[axis] - window.pads_after[axis]);
    }
    node.require_at_most(0, window.output[axis], "pads that leave some of its result");
  }
  return window;
}

// `size` elements of the axis from `start` on, with zeros beyond its end.
Expr excerpt(const Expr& x, int64_t axis, const Dim& start, const Dim& size) {
  if (known_at_most(start + size, x.size(axis))) return x.slice(axis, start, size);
  ir::Pad pad{Shape(x.rank(), 0), Shape(x.rank(), 0)};
  pad.before[axis] = -start;
  pad.after[axis] = start + size - x.size(axis);
  return x.apply(pad, {x.scalar(0)});
}

// Turns one kernel axis into two: the taps of a plain convolution, and the phase of the output.
Expr split_into_phases(const Expr& weights, int64_t axis, const ir::Window& window, int spatial) {
  const Dim taps = ceil_div(span_of(window, spatial), window.strides[spatial]);
  Expr spread = excerpt(weights.split(axis, {weights.size(axis), 1}), axis + 1, 0, window.dilations[spatial]);
  spread = excerpt(spread.merge(axis, axis + 2), axis, 0, taps * window.strides[spatial]);
  return spread.split(axis, {taps, window.strides[spatial]}).slice(axis, taps - 1, taps, -1);
}

// The outputs at one phase, which is their position modulo the stride, are a plain convolution with every
// stride-th tap, in reverse. So one Conv computes all phases as channels, and they are then interleaved.
Expr conv_transpose(Node& node) {
  const Extents shape = weight_shape(node);
  const int64_t groups = node.positive("group", 1);
  node.require_equal(shape[0] % groups, 0, "input channels that divide into its groups");
  const Expr x = with_channels(node.input(0), shape[0]);
  const ir::Window window = transposed_window(node, x, {shape.begin() + 2, shape.end()});
  const int rank = window.rank();

  Expr weights = node.input(1).split(0, {groups, shape[0] / groups});
  ir::Window plain{.strides = Extents(rank, 1), .dilations = Extents(rank, 1)};
  Extents filter_axes{0, 2};  // Group, filter and phases.
  Extents tap_axes{1};        // Channel and taps.
  Extents interleaving{0, 1};
  for (int axis = 0; axis < rank; ++axis) {
    weights = split_into_phases(weights, 3 + 2 * axis, window, axis);
    tap_axes.push_back(3 + 2 * axis);
    filter_axes.push_back(4 + 2 * axis);
    plain.kernel.push_back(weights.size(tap_axes.back()).constant());
    plain.pads_before.emplace_back(plain.kernel[axis] - 1);
    plain.output.push_back(x.size(axis + 2) + plain.pads_before[axis]);
    interleaving.insert(interleaving.end(), {2 + rank + axis, 2 + axis});
  }
  plain.pads_after = plain.pads_before;
  filter_axes.insert(filter_axes.end(), tap_axes.begin(), tap_axes.end());
  weights = weights.transpose(filter_axes).merge(0, 2 + rank);

  Shape channels = ir::to_shape(window.strides);
  channels.insert(channels.begin(), Dim(shape[1]) * groups);
  Expr y = x.apply(ir::Conv{plain, groups}, {weights}).split(1, channels).transpose(interleaving);
  for (int axis = 0; axis < rank; ++axis) {
    y = excerpt(y.merge(axis + 2, axis + 4), axis + 2, window.pads_before[axis], window.output[axis]);
  }
  return add_bias(node, y);
}

ir::Window pool_window(Node& node) {
  return slide(node, node.input_of_rank(0, 3), node.required<Extents>("kernel_shape"),
               node.flag("ceil_mode"));
}

Expr max_pool(Node& node) {
  node.ignore({"storage_order"});  // Of the indices, which are not computed.
  return node.input(0).apply(ir::Pool{ir::PoolKind::kMax, pool_window(node)});
}

Expr average_pool(Node& node) {
  const auto kind =
      node.flag("count_include_pad") ? ir::PoolKind::kAverageWithPadding : ir::PoolKind::kAverage;
  return node.input(0).apply(ir::Pool{kind, pool_window(node)});
}

Expr lp_pool(Node& node) {
  ir::Window window = pool_window(node);
  // With padding under every tap, an average is the sum over the kernel's size.
  for (int axis = 0; axis < window.rank(); ++axis) window.pads_after[axis] += window.strides[axis] - 1;
  const auto p = static_cast<double>(node.positive("p", 2));
  const Expr average = pow(abs(node.input(0)), p).apply(ir::Pool{ir::PoolKind::kAverageWithPadding, window});
  return pow(average * static_cast<double>(ir::product(window.kernel)), 1 / p);
}

}  // namespace

std::vector<Operator> windows() {
  return {
      {"AveragePool", average_pool},          {"Conv", conv},        {"ConvTranspose", conv_transpose},
      {"LpPool", lp_pool, Arithmetic::kWide}, {"MaxPool", max_pool},
  };
}

}  // namespace tenon::onnx
