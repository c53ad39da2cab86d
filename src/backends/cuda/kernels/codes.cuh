#pragma once

// Between floats and 8-bit codes. In a product of codes, this can take longer than the sums.

#include "memory.cuh"

template <class Code>
using CarrierOf = Either<kIsSame<Code, e4m3>, uint8, Code>;

// ir::scalar::Encode.
template <class Code, int kZero>
INLINE CarrierOf<Code> round_to_code(float value) {
  if constexpr (kIsSame<Code, e4m3>) {
    return round_to_e4m3(value).bits;
  } else {
    constexpr float kLowest = (kIsSame<Code, int8> ? -128 : 0) - kZero;
    // fmaxf turns NaN into the lowest code.
    const float clamped = fminf(fmaxf(value, kLowest), kLowest + 255);
    if (kIsSame<Code, int8> && value != value) return 0;
    return Code(bit_cast<uint32>(clamped + kIntegerInLastBits) + kZero);
  }
}

// intrinsics.cuh has those that the card can do.
template <class Code>
uint32 round_four(const float* values) = delete;

template <class Code, int kZero, int kLanes>
INLINE auto round_to_code(const float (&values)[kLanes]) {
  Run<CarrierOf<Code>, kLanes> run{};
  if constexpr (kZero == 0 && kLanes % 4 == 0 && requires { round_four<Code>(values); }) {
    UNROLL for (int word = 0; word < kLanes / 4; ++word) run.words[word] =
        round_four<Code>(values + 4 * word);
  } else {
    UNROLL for (int lane = 0; lane < kLanes; ++lane)
        run.insert(lane, round_to_code<Code, kZero>(values[lane]));
  }
  return run;
}

// Exact, and quicker than a conversion: the byte becomes the last bits of a large float.
template <class Byte, int kLanes>
INLINE float byte_as_float(const Run<Byte, kLanes>& run, int lane) {
  constexpr uint32 kBias = kIsSame<Byte, int8> ? 0x80 : 0;
  const uint32 word = run.words[lane / 4] ^ kBias * 0x01010101;
  const uint32 bits = __byte_perm(word, bit_cast<uint32>(kIntegerInLastBits), 0x7650 + lane % 4);
  return bit_cast<float>(bits) - (kIntegerInLastBits + kBias);
}
