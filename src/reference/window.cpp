#include "reference/window.h"

namespace tenon::reference {

Taps::Taps(const ir::Window& window, const ir::Extents& input_shape)
    : kernel_(window.kernel),
      strides_(window.strides),
      dilations_(window.dilations),
      before_(ir::evaluate(window.pads_before)),
      after_(ir::evaluate(window.pads_after)),
      input_(input_shape.begin() + 2, input_shape.end()),
      output_(ir::evaluate(window.output)),
      output_strides_(ir::dense_strides(output_)) {}

std::vector<int64_t> Taps::offsets(int64_t position) const {
  std::vector<int64_t> offsets{0};
  for (size_t axis = 0; axis < kernel_.size(); ++axis) {
    const int64_t start = position / output_strides_[axis] % output_[axis] * strides_[axis] - before_[axis];
    std::vector<int64_t> extended;
    extended.reserve(offsets.size() * kernel_[axis]);
    for (const int64_t outer : offsets) {
      for (int64_t tap = 0; tap < kernel_[axis]; ++tap) {
        const int64_t at = start + tap * dilations_[axis];
        if (outer == kBeyondPadding || at >= input_[axis] + after_[axis]) {
          extended.push_back(kBeyondPadding);
        } else if (outer == kPadding || at < 0 || at >= input_[axis]) {
          extended.push_back(kPadding);
        } else {
          extended.push_back(outer * input_[axis] + at);
        }
      }
    }
    offsets = std::move(extended);
  }
  return offsets;
}

}  // namespace tenon::reference
