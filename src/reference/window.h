#pragma once

#include <vector>

#include "ir/ops.h"

namespace tenon::reference {

// Where the taps of a window fall in one channel of the input.
class Taps {
 public:
  static constexpr int64_t kPadding = -1;
  static constexpr int64_t kBeyondPadding = -2;  // Where rounding up makes a window overhang the pads.

  Taps(const ir::Window& window, const ir::Extents& input_shape);

  // For each tap of an output position, both in row-major order: its offset, or one of the marks above.
  std::vector<int64_t> offsets(int64_t position) const;

 private:
  ir::Extents kernel_, strides_, dilations_, before_, after_, input_, output_, output_strides_;
};

}  // namespace tenon::reference
