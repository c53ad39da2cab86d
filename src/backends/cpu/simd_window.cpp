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

// Folds kVectors vectors of channels of kWindows windows side by side, so that they hide each other's latency
// and the windows share each weight.
template <WindowFold kFold, int kWindows, int kVectors, class D>
HWY_INLINE void fold_together(D d, const WindowBlock& block, int64_t first) {
  constexpr int64_t kLanes = hn::MaxLanes(D());
  constexpr int kFolds = kWindows * kVectors;
  const float identity = kFold == WindowFold::kMaximum ? -std::numeric_limits<float>::infinity() : 0;
  for (int64_t next = 0; next < block.channels; next += kVectors * kLanes) {
    // The last vectors overlap those before them, and so stay inside the pixel.
    const int64_t channel = std::min(next, block.channels - kVectors * kLanes);
    const int64_t origin = first * block.step + channel;
    hn::Vec<D> folded[kFolds];  // NOLINT(modernize-avoid-c-arrays): these are registers.
#pragma GCC unroll 8
    for (int at = 0; at < kFolds; ++at) folded[at] = hn::Set(d, identity);

    for (const Tap& tap : block.taps) {
      const float* input = block.input + (origin + tap.offset);
#pragma GCC unroll 8
      for (int at = 0; at < kFolds; ++at) {
        const int64_t lane = at % kVectors * kLanes;
        const auto x = hn::LoadU(d, input + at / kVectors * block.step + lane);
        if constexpr (kFold == WindowFold::kWeightedSum) {
          const auto weight = hn::LoadU(d, block.weights + tap.number * block.weight_pitch + channel + lane);
          folded[at] = hn::MulAdd(x, weight, folded[at]);
        }
        if constexpr (kFold == WindowFold::kAverage) folded[at] = hn::Add(x, folded[at]);
        if constexpr (kFold == WindowFold::kMaximum) folded[at] = maximum(x, folded[at]);
      }
    }

#pragma GCC unroll 8
    for (int at = 0; at < kFolds; ++at) {
      if constexpr (kFold == WindowFold::kAverage)
        folded[at] = hn::Div(folded[at], hn::Set(d, block.divisor));
      hn::StoreU(folded[at], d,
                 block.out + (first + at / kVectors) * block.channels + channel + at % kVectors * kLanes);
    }
  }
}

template <WindowFold kFold, int kMostLanes>
void fold_windows(const WindowBlock& given) {
  const hn::CappedTag<float, kMostLanes> d;
  constexpr int kLanes = hn::MaxLanes(d);
  if constexpr (kLanes > 1) {
    constexpr int kFewerLanes = kLanes == 4 ? 1 : kLanes / 2;
    if (given.channels < kLanes) return fold_windows<kFold, kFewerLanes>(given);
  }
  const WindowBlock block = given;  // No store can change a copy, so its members stay in registers.
  int64_t window = 0;
  for (; window + 6 <= block.windows; window += 6) fold_together<kFold, 6, 1>(d, block, window);
  if (block.channels >= 4 * kLanes) {
    for (; window < block.windows; ++window) fold_together<kFold, 1, 4>(d, block, window);
  }
  for (; window + 2 <= block.windows; window += 2) fold_together<kFold, 2, 1>(d, block, window);
  if (window < block.windows) fold_together<kFold, 1, 1>(d, block, window);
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
