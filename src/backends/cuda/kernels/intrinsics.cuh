#pragma once

// All that region kernels need of the GPU itself. The tests have a version of this file for the host.

#include "types.cuh"

#if __CUDA_ARCH__ >= 700
#define GRID_CONSTANT __grid_constant__
#else
#define GRID_CONSTANT
#endif

// From Hopper on, a kernel starts while the steps before it still run. Until it has waited for them it may
// read only constants, and may write nothing. Every kernel must wait, or a later step could overtake an
// earlier one.
INLINE void let_later_steps_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

INLINE void wait_for_earlier_steps() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Constants that a later step will read.
struct alignas(16) Prefetch {
  const char* first;
  uint64 bytes;
};

// The grid's threads share the requests that bring them into L2. A small grid leaves some out, rather than
// hold up its own loads.
INLINE void prefetch(const Prefetch& range) {
  constexpr uint32 kLineBytes = 128;
  constexpr int kMostForEachThread = 16;
  if (range.bytes == 0) return;
  uint64 offset = (uint64(blockIdx.x) * blockDim.x + threadIdx.x) * kLineBytes;
#pragma unroll 1
  for (int sent = 0; sent < kMostForEachThread && offset < range.bytes; ++sent) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(range.first + offset));
    offset += uint64(gridDim.x) * blockDim.x * kLineBytes;
  }
}

INLINE float widen(fp16 value) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
}

INLINE fp16 round_to_fp16(float value) {
  fp16 narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
  return narrow;
}

#if __CUDA_ARCH__ >= 890
INLINE float widen(e4m3 value) {
  uint32 halves;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(uint16(value.bits)));
  return widen(fp16{uint16(halves)});
}

INLINE e4m3 round_to_e4m3(float value) {
  uint16 pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(0.0f), "f"(value));
  return {uint8(pair)};
}
#endif

// Four floats as the codes of a word, as round_to_code gives them without a zero point.
#if __CUDA_ARCH__ >= 800
template <class Code>
requires kIsSame<Code, int8> || kIsSame<Code, uint8> INLINE uint32 round_four(const float* values) {
  uint32 word = 0;
  UNROLL for (int low = 2; low >= 0; low -= 2) {
    // The assembler makes one instruction of the three.
    const int first = __float2int_rn(values[low]), second = __float2int_rn(values[low + 1]);
    if constexpr (kIsSame<Code, int8>) {
      asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(second), "r"(first));
    } else {
      asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(second), "r"(first));
    }
  }
  return word;
}
#endif

#if __CUDA_ARCH__ >= 890
template <class Code>
requires kIsSame<Code, e4m3> INLINE uint32 round_four(const float* values) {
  uint32 word;
  asm("{ .reg .b16 low, high;"
      "cvt.rn.satfinite.e4m3x2.f32 low, %2, %1;"
      "cvt.rn.satfinite.e4m3x2.f32 high, %4, %3;"
      "mov.b32 %0, {low, high}; }"
      : "=r"(word)
      : "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]));
  return word;
}
#endif

// Two floats as the halves of a word.
template <NarrowFloat T>
INLINE uint32 round_pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
  uint32 pair;
  if constexpr (kIsSame<T, fp16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
#else
  const auto bits = [](float value) -> uint32 {
    return kIsSame<T, fp16> ? round_to_fp16(value).bits : round_to_bf16(value).bits;
  };
  return bits(low) | bits(high) << 16;
#endif
}

#if __CUDA_ARCH__ >= 800
// One instruction each, and preferred to the templates in scalar_ops.cuh.
INLINE float op_min(float a, float b) {
  float least;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(least) : "f"(a), "f"(b));
  return least;
}

INLINE float op_max(float a, float b) {
  float greatest;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(greatest) : "f"(a), "f"(b));
  return greatest;
}
#endif

// These are within a few units in the last place, at a fraction of the cost.
INLINE float quick_exp2(float a) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(a));
  return a;
}

INLINE float quick_reciprocal(float a) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(a));
  return a;
}

INLINE float quick_div(float a, float b) {
  asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

// It ends most layers of some networks.
INLINE float op_sigmoid(float a) { return quick_reciprocal(1 + quick_exp2(a * -kLog2E)); }

INLINE void prefetch_near(const void* address) { asm volatile("prefetch.global.L1 [%0];" ::"l"(address)); }

template <class Word>
INLINE Word read_constant(const Word* address) {
  return __ldg(address);
}

// Folds each value over kTeam threads that are kStride apart, and gives all of them the results. With the
// teams between them, they are part of a warp or a whole block.
template <int kTeam, int kStride = 1, class T, int kCount, class Fold>
INLINE void fold_teams(T (&values)[kCount], Fold fold) {
  constexpr int kInWarp = lesser(kTeam * kStride, 32), kWarps = kTeam * kStride / 32;
  using Exchanged = Either<sizeof(T) < 4, int, T>;
  const uint32 members = ~0u >> (32 - kInWarp) << (threadIdx.x % 32 / kInWarp * kInWarp);
  UNROLL for (int distance = kInWarp / 2; distance >= kStride; distance /= 2) {
    UNROLL for (T& value : values) value =
        fold(value, T(__shfl_xor_sync(members, Exchanged(value), distance)));
  }
  if constexpr (kWarps > 1) {
    constexpr int kSharers = lesser(kWarps, 32 / kStride);
    __shared__ T by_warp[kCount][kWarps * kStride];
    __syncthreads();
    UNROLL for (int i = 0; i < kCount; ++i) {
      if (threadIdx.x % 32 < kStride) by_warp[i][threadIdx.x / 32 * kStride + threadIdx.x % 32] = values[i];
    }
    __syncthreads();
    UNROLL for (int i = 0; i < kCount; ++i) {
      const T* own = &by_warp[i][threadIdx.x % (kSharers * kStride)];
      values[i] = own[0];
      UNROLL for (int warp = kSharers; warp < kWarps; warp += kSharers) values[i] =
          fold(values[i], own[warp * kStride]);
    }
    fold_teams<kSharers, kStride>(values, fold);
  }
}

template <int kTeam, int kStride = 1, class T, class Fold>
INLINE T fold_team(T value, Fold fold) {
  T values[1] = {value};
  fold_teams<kTeam, kStride>(values, fold);
  return values[0];
}
