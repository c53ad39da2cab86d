#pragma once

#include <bit>
#include <cstdint>

namespace tenon {

// IEEE binary16. Narrowing rounds to nearest, ties to even.
struct Fp16 {
  uint16_t bits = 0;

  Fp16() = default;
  explicit Fp16(float value) {
    const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16) & 0x8000;
    const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7fffffff;
    if (magnitude >= 0x47800000) {  // 65536 or more, infinity or NaN
      bits = sign | (magnitude > 0x7f800000 ? 0x7e00 : 0x7c00);
    } else if (magnitude < 0x38800000) {  // Subnormal: adding 0.5 makes the processor round at 2^-24.
      bits = sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000);
    } else {
      bits = sign | ((magnitude - 0x38000000 + 0xfff + ((magnitude >> 13) & 1)) >> 13);
    }
  }

  explicit operator float() const {
    const uint32_t sign = static_cast<uint32_t>(bits & 0x8000) << 16;
    const uint32_t shifted = static_cast<uint32_t>(bits & 0x7fff) << 13;
    if (shifted >= 0x0f800000) return std::bit_cast<float>(sign | 0x7f800000 | shifted);
    if (shifted >= 0x00800000) return std::bit_cast<float>(sign | (shifted + 0x38000000));
    return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(static_cast<float>(bits & 0x3ff) * 0x1p-24F));
  }
};

// The upper half of a float. Narrowing rounds to nearest, ties to even.
struct Bf16 {
  uint16_t bits = 0;

  Bf16() = default;
  explicit Bf16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const bool is_nan = (wide & 0x7fffffff) > 0x7f800000;
    bits = is_nan ? (wide >> 16) | 0x40 : (wide + 0x7fff + ((wide >> 16) & 1)) >> 16;
  }

  explicit operator float() const { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }
};

}  // namespace tenon
