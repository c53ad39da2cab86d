// The register-blocked kernels of matrix products and convolutions.

#include <algorithm>
#include <cstring>

#include "backends/cpu/simd.h"
#include "backends/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_product.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// Into the second level of the cache, which Highway's function cannot ask for.
#ifdef __GNUC__
#define TENON_PREFETCH(address) __builtin_prefetch(address, 0, 2)
#else
#include <hwy/cache_control.h>
#define TENON_PREFETCH(address) hwy::Prefetch(address)
#endif

HWY_BEFORE_NAMESPACE();
namespace tenon::backends::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, kPanelWidth>;
using Vector = hn::Vec<Floats>;
constexpr int kLanes = hn::MaxLanes(Floats());
constexpr int kVectorsPerPanel = kPanelWidth / kLanes;
// The sums take 24 of 32 registers with AVX-512 or NEON, and 12 of 16 with AVX2.
constexpr int kMostPanels = kVectorsPerPanel == 1 ? 4 : 1;

// NOLINTBEGIN(modernize-avoid-c-arrays): the loops unroll, and these arrays become registers.
template <int kRows, int kPanels>
HWY_NOINLINE void multiply_tile(const ProductBlock<float, float>& block, int64_t first_row,
                                int64_t first_panel) {
  constexpr int kVectors = kPanels * kVectorsPerPanel;
  const Floats d;
  const int64_t panel_pitch = block.panel_pitch;
  const float* weights = block.weights + first_panel * panel_pitch;
  // The tiles of a block take turns to fetch one panel of the next.
  const int64_t ahead =
      block.upcoming_weights - block.weights + first_row / kProductRows % kPanels * panel_pitch;

  Vector sums[kRows][kVectors];
#pragma GCC unroll 24
  for (int at = 0; at < kRows * kVectors; ++at) sums[at / kVectors][at % kVectors] = hn::Zero(d);

  const int64_t end = block.start + block.depth;
  for (int64_t segment = 0; segment < block.segments; ++segment) {
    const float* pieces[kRows];
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row)
      pieces[row] = block.pieces[segment * block.piece_pitch + first_row + row];

    for (int64_t k = block.start; k < end; ++k, weights += kPanelWidth) {
      if constexpr (kVectors > 1) TENON_PREFETCH(weights + ahead);
      Vector right[kVectors];
#pragma GCC unroll 4
      for (int at = 0; at < kVectors; ++at)
        right[at] =
            hn::LoadU(d, weights + at / kVectorsPerPanel * panel_pitch + at % kVectorsPerPanel * kLanes);
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) {
        const Vector left = hn::Set(d, pieces[row][k]);
#pragma GCC unroll 4
        for (int at = 0; at < kVectors; ++at) sums[row][at] = hn::MulAdd(left, right[at], sums[row][at]);
      }
    }
  }

  const int64_t pitch = block.panels * kPanelWidth;
  float* out = block.out + first_row * pitch + first_panel * kPanelWidth;
  const bool adds_to_out = block.adds_to_out;
#pragma GCC unroll 24
  for (int at = 0; at < kRows * kVectors; ++at) {
    float* place = out + at / kVectors * pitch + at % kVectors * kLanes;
    const Vector sum = sums[at / kVectors][at % kVectors];
    hn::Store(adds_to_out ? hn::Add(sum, hn::Load(d, place)) : sum, d, place);
  }
}

using Sums = hn::RebindToSigned<Floats>;

#if HWY_TARGET == HWY_SCALAR
HWY_INLINE InputPair repeat_pair(InputPair pair) { return pair; }
HWY_INLINE WeightPair load_pairs(const WeightPair* weights) { return *weights; }
HWY_INLINE hn::Vec<Sums> multiply_pairs(InputPair left, WeightPair right) {
  return hn::Set(Sums(), left[0] * right[0] + left[1] * right[1]);
}
#else
using Shorts = hn::Repartition<int16_t, Sums>;

HWY_INLINE hn::Vec<Shorts> repeat_pair(const InputPair& pair) {
  int32_t bits = 0;
  std::memcpy(&bits, &pair, sizeof bits);
  return hn::BitCast(Shorts(), hn::Set(Sums(), bits));
}

HWY_INLINE hn::Vec<Shorts> load_pairs(const WeightPair* weights) {
  return hn::PromoteTo(Shorts(), hn::LoadU(hn::Rebind<int8_t, Shorts>(), weights->data()));
}

HWY_INLINE hn::Vec<Sums> multiply_pairs(hn::Vec<Shorts> left, hn::Vec<Shorts> right) {
  hn::Vec<Sums> second = hn::Zero(Sums());
  const hn::Vec<Sums> first = hn::ReorderWidenMulAccumulate(Sums(), left, right, hn::Zero(Sums()), second);
  return hn::RearrangeToOddPlusEven(first, second);
}
#endif

template <int kRows, int kPanels>
HWY_NOINLINE void multiply_tile(const ProductBlock<InputPair, WeightPair>& block, int64_t first_row,
                                int64_t first_panel) {
  constexpr int kVectors = kPanels * kVectorsPerPanel;
  const int64_t pitch = block.panels * kPanelWidth;
  const auto place = [&](int row, int at) {
    return block.out + (first_row + row) * pitch + first_panel * kPanelWidth + at * kLanes;
  };
  hn::Vec<Sums> sums[kRows][kVectors];
#pragma GCC unroll 24
  for (int at = 0; at < kRows * kVectors; ++at) {
    sums[at / kVectors][at % kVectors] =
        block.adds_to_out ? hn::BitCast(Sums(), hn::Load(Floats(), place(at / kVectors, at % kVectors)))
                          : hn::Zero(Sums());
  }

  const int64_t panel_pitch = block.panel_pitch;
  const WeightPair* weights = block.weights + first_panel * panel_pitch;
  const int64_t end = block.start + block.depth;
  for (int64_t segment = 0; segment < block.segments; ++segment) {
    const InputPair* pieces[kRows];
    std::copy_n(block.pieces + segment * block.piece_pitch + first_row, kRows, pieces);
    for (int64_t k = block.start; k < end; ++k, weights += kPanelWidth) {
      decltype(load_pairs(weights)) right[kVectors];
#pragma GCC unroll 4
      for (int at = 0; at < kVectors; ++at)
        right[at] =
            load_pairs(weights + at / kVectorsPerPanel * panel_pitch + at % kVectorsPerPanel * kLanes);
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) {
        const auto left = repeat_pair(pieces[row][k]);
#pragma GCC unroll 4
        for (int at = 0; at < kVectors; ++at)
          sums[row][at] = hn::Add(sums[row][at], multiply_pairs(left, right[at]));
      }
    }
  }

  const bool is_last = block.is_last;
#pragma GCC unroll 24
  for (int at = 0; at < kRows * kVectors; ++at) {
    const hn::Vec<Sums> sum = sums[at / kVectors][at % kVectors];
    hn::Store(is_last ? hn::ConvertTo(Floats(), sum) : hn::BitCast(Floats(), sum), Floats(),
              place(at / kVectors, at % kVectors));
  }
}
// NOLINTEND(modernize-avoid-c-arrays)

// GCC takes a function that only prefetches for one with no effect, and drops its calls.
HWY_INLINE void prefetch_rows(const Footprint& footprint, int64_t first, int64_t count) {
  constexpr int64_t kLineBytes = 64;
  for (const MemoryRows& rows : footprint) {
    for (int64_t at = 0; at < rows.bytes; at += kLineBytes) {
      for (int64_t row = first; row < first + count; ++row)
        TENON_PREFETCH(rows.first + row * rows.pitch + at);
    }
  }
}

// Covers the rows from `row` on with tiles of kRows, and what is left with a smaller one.
template <int kRows, int kPanels, class Block>
void multiply_rows(const Block& block, int64_t row, int64_t panel) {
  for (; row + kRows <= block.rows; row += kRows) {
    if (panel == 0) prefetch_rows(block.upcoming_rows, row, kRows);
    multiply_tile<kRows, kPanels>(block, row, panel);
  }
  if constexpr (kRows > 1) {
    if (row < block.rows) multiply_rows<kRows - 1, kPanels>(block, row, panel);
  }
}

template <int kPanels, class Block>
void multiply_panels(const Block& block, int64_t panel) {
  for (; panel + kPanels <= block.panels; panel += kPanels)
    multiply_rows<kProductRows, kPanels>(block, 0, panel);
  if constexpr (kPanels > 1) multiply_panels<kPanels - 1>(block, panel);
}

template <class Block>
void multiply(const Block& block) {
  multiply_panels<kMostPanels>(block, 0);
}

ProductFunction<float, float> find_product() { return multiply; }
ProductFunction<InputPair, WeightPair> find_integer_product() { return multiply; }

}  // namespace
}  // namespace tenon::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::backends::cpu {

HWY_EXPORT(find_product);
HWY_EXPORT(find_integer_product);

ProductFunction<float, float> product_kernel() { return HWY_DYNAMIC_DISPATCH(find_product)(); }

ProductFunction<InputPair, WeightPair> integer_product_kernel() {
  return HWY_DYNAMIC_DISPATCH(find_integer_product)();
}

}  // namespace tenon::backends::cpu
#endif
