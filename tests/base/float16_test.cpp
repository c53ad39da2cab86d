#include "base/float16.h"

#include <gtest/gtest.h>

#include <cmath>

namespace tenon {
namespace {

float from_bits(int bits) { return static_cast<float>(std::bit_cast<Fp16>(static_cast<uint16_t>(bits))); }

TEST(Fp16, EveryValueSurvivesARoundTrip) {
  for (int bits = 0; bits < 0x10000; ++bits) {
    const float value = from_bits(bits);
    ASSERT_EQ(std::isnan(value), (bits & 0x7fff) > 0x7c00);
    ASSERT_TRUE(std::isnan(value) || Fp16(value).bits == bits) << bits;
  }
}

TEST(Fp16, TiesRoundToEven) {
  for (int bits = 0; bits < 0x7bff; ++bits) {
    const float middle = (from_bits(bits) + from_bits(bits + 1)) / 2;
    ASSERT_EQ(Fp16(middle).bits, bits + bits % 2);
    ASSERT_EQ(Fp16(std::nextafter(middle, 0.F)).bits, bits);
  }
}

TEST(Fp16, OverflowsHalfwayPastItsLargestValue) {
  EXPECT_EQ(static_cast<float>(Fp16(65519.F)), 65504.F);
  EXPECT_EQ(static_cast<float>(Fp16(-65520.F)), -INFINITY);
}

TEST(Bf16, RoundsToEvenAndKeepsNan) {
  EXPECT_EQ(static_cast<float>(Bf16(257.F)), 256.F);
  EXPECT_EQ(static_cast<float>(Bf16(259.F)), 260.F);
  EXPECT_TRUE(std::isnan(static_cast<float>(Bf16(std::bit_cast<float>(0x7f800001)))));
}

}  // namespace
}  // namespace tenon
