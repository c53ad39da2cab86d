#pragma once

// Tensor-core instructions, from sm_75 on.

#include "product.cuh"

// Tensor cores would cut the extra bits off, which biases every product towards zero.
template <Math kMath>
INLINE uint32 rounded_operand(uint32 word) {
  if constexpr (kMath == Math::kTf32)
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(bit_cast<float>(word)));
  return word;
}

// Four matrices of 8 rows by 16 bytes. Each lane gives the address of one row.
template <Math kMath>
INLINE void load_matrices(uint32 (&words)[4], uint32 row_address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(row_address)
               : "memory");
  UNROLL for (uint32& word : words) word = rounded_operand<kMath>(word);
}

// The same for 16-bit elements, with each matrix transposed.
INLINE void load_transposed_matrices(uint32 (&words)[4], uint32 row_address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(row_address)
               : "memory");
}

#if __CUDA_ARCH__ >= 800

// Adds to four sums the product of 16 rows and 8 columns, over 32 bytes of depth.
template <Math kMath>
INLINE void mma(SumOf<kMath>* sums, const uint32 (&left)[4], uint32 right0, uint32 right1) {
#define TENON_MMA(shape_and_types, sum)                                           \
  asm volatile("mma.sync.aligned." shape_and_types                                \
               " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : sum(sums[0]), sum(sums[1]), sum(sums[2]), sum(sums[3])           \
               : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right0), "r"(right1))
  if constexpr (kMath == Math::kFp16) {
    TENON_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
  } else if constexpr (kMath == Math::kBf16) {
    TENON_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
  } else if constexpr (kMath == Math::kInt8) {
    TENON_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
  } else if constexpr (kMath == Math::kUint8) {
    TENON_MMA("m16n8k32.row.col.s32.u8.s8.s32", "+r");
  } else if constexpr (kMath == Math::kFp8) {
    TENON_MMA("m16n8k32.row.col.f32.e4m3.e4m3.f32", "+f");
  } else {
    TENON_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
  }
#undef TENON_MMA
}

#else

// Turing's instructions are 16 bytes deep, and those for integers have 8 rows.
template <Math kMath>
INLINE void shallow_mma(SumOf<kMath>* sums, uint32 upper, uint32 lower, uint32 right) {
#define TENON_MMA(left_type, sums, left)                                                                   \
  asm volatile("mma.sync.aligned.m8n8k16.row.col.s32." left_type ".s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};" \
               : "+r"((sums)[0]), "+r"((sums)[1])                                                          \
               : "r"(left), "r"(right))
  if constexpr (kMath == Math::kInt8) {
    TENON_MMA("s8", sums, upper);
    TENON_MMA("s8", sums + 2, lower);
  } else if constexpr (kMath == Math::kUint8) {
    TENON_MMA("u8", sums, upper);
    TENON_MMA("u8", sums + 2, lower);
  } else {
    static_assert(kMath == Math::kFp16);
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(upper), "r"(lower), "r"(right));
  }
#undef TENON_MMA
}

template <Math kMath>
INLINE void mma(SumOf<kMath>* sums, const uint32 (&left)[4], uint32 right0, uint32 right1) {
  shallow_mma<kMath>(sums, left[0], left[1], right0);
  shallow_mma<kMath>(sums, left[2], left[3], right1);
}

#endif
