#pragma once

#include <string_view>

namespace tenon::test {

// What kernels/product.cuh needs of the GPU, after kHostBlock.
inline constexpr std::string_view kHostSharedMemory = R"(
#undef __shared__
#define __shared__
#define __align__(bytes) __attribute__((aligned(bytes)))
struct alignas(16) float4 { float x, y, z, w; };
struct alignas(16) int4 { int x, y, z, w; };
__align__(1024) char shared_memory[1 << 17];
static unsigned __cvta_generic_to_shared(const void* pointer) { return static_cast<const char*>(pointer) - shared_memory; }
static void* __cvta_shared_to_generic(unsigned address) { return shared_memory + address; }
template <class T> T __shfl_xor_sync(unsigned, T, int);
)";

// kernels/mma.cuh for codes, with the fragments that the PTX manual gives for ldmatrix and mma.m16n8k32.
inline constexpr std::string_view kHostMma = R"(
#include "product.cuh"

// Shows each lane what all lanes of its warp give. Two buffers take turns, so that one meeting is enough.
template <class T> INLINE const T* from_all_lanes(const T& own) {
  static T given[2][32];
  static bool turns[1024];
  T* all = given[turns[threadIdx.x] ^= true];
  all[threadIdx.x % 32] = own;
  wait(kForWarp);
  return all;
}

template <Math> INLINE void load_matrices(uint32 (&words)[4], uint32 row_address) {
  const uint32* rows = from_all_lanes(row_address);
  const int lane = threadIdx.x % 32;
  for (int matrix = 0; matrix < 4; ++matrix) memcpy(&words[matrix], shared_memory + rows[8 * matrix + lane / 4] + lane % 4 * 4, 4);
}

template <Math kMath>
INLINE void mma(SumOf<kMath>* sums, const uint32 (&left)[4], uint32 right0, uint32 right1) {
  struct Fragments { uint32 left[4], right[2]; };
  const Fragments* all = from_all_lanes(Fragments{{left[0], left[1], left[2], left[3]}, {right0, right1}});
  const auto number = [](uint8 code, bool is_signed) -> SumOf<kMath> {
    return kMath == Math::kFp8 ? widen(e4m3{code}) : is_signed ? int8(code) : code;
  };
  const int lane = threadIdx.x % 32;
  for (int i = 0; i < 4; ++i) {
    const int row = lane / 4 + i / 2 * 8, column = lane % 4 * 2 + i % 2;
    for (int k = 0; k < 32; ++k) {
      sums[i] += number(all[row % 8 * 4 + k % 16 / 4].left[k / 16 * 2 + row / 8] >> k % 4 * 8, kMath == Math::kInt8) *
                 number(all[column * 4 + k % 16 / 4].right[k / 16] >> k % 4 * 8, true);
    }
  }
}
)";

}  // namespace tenon::test
