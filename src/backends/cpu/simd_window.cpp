// The kernel of depthwise convolution and pooling, with channels across the lanes.

#include <algorithm>
#include <limits>

#include "backends/cpu/simd.h"
#include "backends/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_window.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd_math.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::backends::cpu::HWY_NAMESPACE {
namespace {

// Folds kWindows windows side by side, so that they share each weight and hide each other's latency.
template <WindowFold kFold, int kWindows, class D>
HWY_INLINE void fold_together(D d, const WindowBlock& block, int64_t first) {
  constexpr int64_t kLanes = hn::MaxLanes(D());
  const float identity = kFold == WindowFold::kMaximum ? -std::numeric_limits<float>::infinity() : 0;
  for (int64_t next = 0; next < block.channels; next += kLanes) {
    // The last vector overlaps the one before it, and so stays inside the pixel.
    const int64_t channel = std::min(next, block.channels - kLanes);
    const int64_t origin = first * block.step + channel;
    hn::Vec<D> folded[kWindows];  // NOLINT(modernize-avoid-c-arrays): these are registers.
#pragma GCC unroll 8
    for (int window = 0; window < kWindows; ++window) folded[window] = hn::Set(d, identity);

    for (const Tap& tap : block.taps) {
      const float* input = block.input + (origin + tap.offset);
      auto weight = hn::Zero(d);
      if constexpr (kFold == WindowFold::kWeightedSum)
        weight = hn::LoadU(d, block.weights + tap.number * block.weight_pitch + channel);
#pragma GCC unroll 8
      for (int window = 0; window < kWindows; ++window) {
        const auto x = hn::LoadU(d, input + window * block.step);
        if constexpr (kFold == WindowFold::kWeightedSum)
          folded[window] = hn::MulAdd(x, weight, folded[window]);
        if constexpr (kFold == WindowFold::kAverage) folded[window] = hn::Add(x, folded[window]);
        if constexpr (kFold == WindowFold::kMaximum) folded[window] = maximum(x, folded[window]);
      }
    }

#pragma GCC unroll 8
    for (int window = 0; window < kWindows; ++window) {
      if constexpr (kFold == WindowFold::kAverage)
        folded[window] = hn::Div(folded[window], hn::Set(d, block.divisor));
      hn::StoreU(folded[window], d, block.out + (first + window) * block.channels + channel);
    }
  }
}

template <WindowFold kFold, int kMostLanes>
void fold_windows(const WindowBlock& given) {
  const hn::CappedTag<float, kMostLanes> d;
  if constexpr (constexpr int kLanes = hn::MaxLanes(d); kLanes > 1) {
    if (given.channels < kLanes) return fold_windows < kFold, kLanes == 4 ? 1 : kLanes / 2 > (given);
  }
  const WindowBlock block = given;  // No store can change a copy, so its members stay in registers.
  int64_t window = 0;
  for (; window + 6 <= block.windows; window += 6) fold_together<kFold, 6>(d, block, window);
  for (; window + 2 <= block.windows; window += 2) fold_together<kFold, 2>(d, block, window);
  if (window < block.windows) fold_together<kFold, 1>(d, block, window);
}

WindowFunction find_window(WindowFold fold) {
  if (fold == WindowFold::kWeightedSum) return fold_windows<WindowFold::kWeightedSum, kWidestVector>;
  if (fold == WindowFold::kAverage) return fold_windows<WindowFold::kAverage, kWidestVector>;
  return fold_windows<WindowFold::kMaximum, kWidestVector>;
}

}  // namespace
}  // namespace tenon::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::backends::cpu {

HWY_EXPORT(find_window);

WindowFunction window_kernel(WindowFold fold) { return HWY_DYNAMIC_DISPATCH(find_window)(fold); }

}  // namespace tenon::backends::cpu
#endif
