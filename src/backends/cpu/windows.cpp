#include "backends/cpu/windows.h"

#include <algorithm>

namespace tenon::backends::cpu {
namespace {

using Axis = Windows::Axis;

bool is_identity(const Axis& axis) {
  return axis.kernel == 1 && axis.stride == 1 && axis.before == 0 && axis.output == axis.size;
}

// How many taps of a window that starts at `start` lie below `limit`.
int64_t taps_below(const Axis& axis, int64_t start, int64_t limit) {
  if (start >= limit) return 0;
  if (start + (axis.kernel - 1) * axis.dilation < limit) return axis.kernel;
  return ceil_div(limit - start, axis.dilation);
}

}  // namespace

Windows::Windows(const std::vector<Axis>& axes) {
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    taps_ *= axis->kernel;
    if (!axes_.empty() && is_identity(*axis)) {
      if (axis->size == 1) continue;
      // Merged axes give longer runs.
      Axis& inner = axes_.back();
      if (is_identity(inner) && (inner.size == 1 || axis->pitch == inner.pitch * inner.size)) {
        if (inner.size == 1) inner.pitch = axis->pitch;
        inner.output = inner.size *= axis->size;
        continue;
      }
    }
    axes_.push_back(*axis);
  }
}

Windows::Run Windows::run_at(int64_t row, int64_t limit, Tap* room) const {
  Run run{.count = 1, .step = axes_[0].stride * axes_[0].pitch, .taps_within_pads = 1};
  room[0] = {0, 0};
  int64_t count = 1;
  int64_t inner_taps = 1;
  for (const Axis& axis : axes_) {
    const int64_t position = row % axis.output;
    row /= axis.output;
    const int64_t start = position * axis.stride - axis.before;
    const int64_t first = taps_below(axis, start, 0);
    const int64_t end = taps_below(axis, start, axis.size);
    run.taps_within_pads *= taps_below(axis, start, axis.size + axis.after);
    if (&axis == axes_.data() && end - first == axis.kernel) {
      const int64_t slack = axis.size - 1 - start - (axis.kernel - 1) * axis.dilation;
      run.count = std::min({slack / axis.stride + 1, axis.output - position, limit});
    }
    // Repeats the taps so far for each tap of this axis: backwards, since the first copy overwrites them.
    for (int64_t tap = end - 1; tap >= first; --tap) {
      const Tap shift{(start + tap * axis.dilation) * axis.pitch, tap * inner_taps};
      for (int64_t at = 0; at < count; ++at)
        room[(tap - first) * count + at] = {room[at].offset + shift.offset, room[at].number + shift.number};
    }
    count *= end - first;
    inner_taps *= axis.kernel;
  }
  run.taps = std::span(room, count);
  return run;
}

std::vector<Axis> window_axes(const ir::Task& task, const ir::Bindings& bindings) {
  const ir::Extents sizes = ir::evaluate(task.operands[0].shape, bindings);
  const ir::Extents pitches = ir::evaluate(task.operands[0].strides, bindings);
  std::vector<Axis> axes;
  if (task.anchor_as<ir::MatMul>() != nullptr) {
    for (size_t axis = 0; axis + 1 < sizes.size(); ++axis)
      axes.push_back({sizes[axis], pitches[axis], sizes[axis]});
    return axes;
  }
  const auto* conv = task.anchor_as<ir::Conv>();
  const ir::Window& window = conv != nullptr ? conv->window : task.anchor_as<ir::Pool>()->window;
  axes.push_back({sizes[0], pitches[0], sizes[0]});
  for (int axis = 0; axis < window.rank(); ++axis) {
    axes.push_back({sizes[axis + 2], pitches[axis + 2], window.output[axis].evaluate(bindings),
                    window.kernel[axis], window.strides[axis], window.dilations[axis],
                    window.pads_before[axis].evaluate(bindings), window.pads_after[axis].evaluate(bindings)});
  }
  return axes;
}

}  // namespace tenon::backends::cpu
