#pragma once

#include <span>
#include <vector>

#include "backends/cpu/simd.h"
#include "ir/task.h"

namespace tenon::backends::cpu {

// Says which input pixels each row of an anchor's result reads. A matrix product's windows have one tap.
class Windows {
 public:
  struct Axis {
    int64_t size = 1, pitch = 0;  // Of the input.
    int64_t output = 1;
    int64_t kernel = 1, stride = 1, dilation = 1, before = 0, after = 0;
  };

  // Neighbouring windows whose taps differ only by a constant step.
  struct Run {
    int64_t count = 0, step = 0;
    std::span<const Tap> taps;  // Of the first.
    int64_t taps_within_pads = 0;
  };

  explicit Windows(const std::vector<Axis>& axes);

  int64_t taps() const { return taps_; }

  // The run that starts at a row, and has at most `limit` windows. `room` holds taps() taps.
  Run run_at(int64_t row, int64_t limit, Tap* room) const;

 private:
  std::vector<Axis> axes_;  // Innermost first.
  int64_t taps_ = 1;
};

// The batch and spatial axes of a Conv or Pool, or the row axes of a MatMul, outermost first.
std::vector<Windows::Axis> window_axes(const ir::Task& task, const ir::Bindings& bindings);

}  // namespace tenon::backends::cpu
