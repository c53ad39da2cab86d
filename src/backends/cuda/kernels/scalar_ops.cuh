#pragma once

// ir::ScalarOp and ir::convert. ir/scalar_math.h and ir/element.h define their meaning.

#include <intrinsics.cuh>

INLINE float infinity() { return bit_cast<float>(0x7f800000u); }
INLINE float not_a_number() { return bit_cast<float>(0x7fc00000u); }

INLINE float widen(bf16 value) { return bit_cast<float>(uint32(value.bits) << 16); }

// Added to a small number, it leaves the nearest integer in the last bits. Conversions have a quarter of the
// rate.
constexpr float kIntegerInLastBits = 0x1.8p23f;

#if __CUDA_ARCH__ < 890
INLINE float widen(e4m3 value) {
  const uint32 magnitude = value.bits & 0x7f;
  if (magnitude == 0x7f) return not_a_number();
  const float size = magnitude < 8 ? magnitude * 0x1p-9f : bit_cast<float>((magnitude + (120 << 3)) << 20);
  return magnitude == value.bits ? size : -size;
}

INLINE e4m3 round_to_e4m3(float value) {
  if (value != value) return {0x7f};
  const float size = fminf(fabsf(value), 448);
  const uint32 bits = bit_cast<uint32>(size);
  const uint32 magnitude = size < 0x1p-6f ? bit_cast<uint32>(size * 0x1p9f + kIntegerInLastBits)
                                          : ((bits + 0x7ffff + (bits >> 20 & 1)) >> 20) - (120 << 3);
  return {uint8(magnitude | bit_cast<uint32>(value) >> 31 << 7)};
}
#endif

template <class T>
INLINE T widen(T value) {
  return value;
}

template <class To, class From>
INLINE To convert(From value) {
  if constexpr (kIsSame<To, fp16>) {
    return round_to_fp16(float(value));
  } else if constexpr (kIsSame<To, bf16>) {
    return round_to_bf16(float(value));
  } else if constexpr (Float<From> && Integer<To> && !kIsSame<To, bool>) {
    using Wide = Either<kIsSame<To, uint64>, uint64, int64>;
    constexpr Wide kHighest = kIsSame<To, uint64> ? ~0ull : ~0ull >> 1;
    constexpr Wide kLowest = ~kHighest;
    if (value != value) return 0;
    return To(value >= From(kHighest) ? kHighest : value <= From(kLowest) ? kLowest : Wide(value));
  } else {
    return To(value);
  }
}

// clang-format off
template <Float T> INLINE T op_neg(T a) { return -a; }
template <Float T> INLINE T op_abs(T a) { return fabs(a); }
template <Float T> INLINE T op_floor(T a) { return floor(a); }
template <Float T> INLINE T op_ceil(T a) { return ceil(a); }
template <Float T> INLINE T op_round(T a) { return rint(a); }
template <Float T> INLINE T op_sqrt(T a) { return sqrt(a); }
template <Float T> INLINE T op_exp(T a) { return exp(a); }
template <Float T> INLINE T op_log(T a) { return log(a); }
template <Float T> INLINE T op_sin(T a) { return sin(a); }
template <Float T> INLINE T op_cos(T a) { return cos(a); }
template <Float T> INLINE T op_tanh(T a) { return tanh(a); }
template <Float T> INLINE T op_erf(T a) { return erf(a); }
template <Float T> INLINE T op_sigmoid(T a) { return 1 / (1 + exp(-a)); }
template <Float T> INLINE T op_expm1(T a) { return expm1(a); }
template <Float T> INLINE T op_log1p(T a) { return log1p(a); }
template <Float T> INLINE T op_tan(T a) { return tan(a); }
template <Float T> INLINE T op_asin(T a) { return asin(a); }
template <Float T> INLINE T op_acos(T a) { return acos(a); }
template <Float T> INLINE T op_atan(T a) { return atan(a); }
template <Float T> INLINE T op_sinh(T a) { return sinh(a); }
template <Float T> INLINE T op_cosh(T a) { return cosh(a); }
template <Float T> INLINE T op_asinh(T a) { return asinh(a); }
template <Float T> INLINE T op_acosh(T a) { return acosh(a); }
template <Float T> INLINE T op_atanh(T a) { return atanh(a); }
template <Float T> INLINE T op_add(T a, T b) { return a + b; }
template <Float T> INLINE T op_sub(T a, T b) { return a - b; }
template <Float T> INLINE T op_mul(T a, T b) { return a * b; }
template <Float T> INLINE T op_div(T a, T b) { return a / b; }
template <Float T> INLINE T op_rem(T a, T b) { return fmod(a, b); }
template <Float T> INLINE T op_pow(T a, T b) { return pow(a, b); }

// Unsigned arithmetic wraps where signed arithmetic is undefined.
template <Integer T> constexpr bool is_minus_one(T a) { return T(-1) < T(0) && a == T(-1); }
template <Integer T> INLINE T op_neg(T a) { return T(0 - uint64(a)); }
template <Integer T> INLINE T op_abs(T a) { return a > 0 ? a : op_neg(a); }
template <Integer T> INLINE T op_add(T a, T b) { return T(uint64(a) + uint64(b)); }
template <Integer T> INLINE T op_sub(T a, T b) { return T(uint64(a) - uint64(b)); }
template <Integer T> INLINE T op_mul(T a, T b) { return T(uint64(a) * uint64(b)); }
template <Integer T> INLINE T op_div(T a, T b) { return b == 0 ? 0 : is_minus_one(b) ? op_neg(a) : T(a / b); }
template <Integer T> INLINE T op_rem(T a, T b) { return b == 0 || is_minus_one(b) ? 0 : T(a % b); }
template <Integer T> INLINE T op_and(T a, T b) { return T(a & b); }
template <Integer T> INLINE T op_or(T a, T b) { return T(a | b); }
template <Integer T> INLINE T op_xor(T a, T b) { return T(a ^ b); }
template <Integer T> constexpr bool is_negative(T a) { return T(-1) < T(0) && int64(a) < 0; }
template <Integer T> constexpr bool shifts_out(T count) { return uint64(count) >= 8 * sizeof(T); }
template <Integer T> INLINE T op_shift_left(T a, T b) { return shifts_out(b) ? 0 : T(uint64(a) << b); }
template <Integer T> INLINE T op_shift_right(T a, T b) { return shifts_out(b) ? T(-is_negative(a)) : T(a >> b); }

template <class T> INLINE T op_min(T a, T b) { return a < b || a != a ? a : b; }
template <class T> INLINE T op_max(T a, T b) { return a > b || a != a ? a : b; }
template <class T> INLINE bool op_equal(T a, T b) { return a == b; }
template <class T> INLINE bool op_less(T a, T b) { return a < b; }
template <class T> INLINE bool op_less_or_equal(T a, T b) { return a <= b; }
template <class T> INLINE T op_select(bool first, T a, T b) { return first ? a : b; }
// clang-format on

INLINE bool op_not(bool a) { return !a; }

template <Integer T>
INLINE T op_pow(T base, T exponent) {
  if (is_negative(exponent) && base != 1 && !is_minus_one(base)) return 0;
  T result = 1;
  for (BitsOf<T> rest = exponent; rest != 0; rest >>= 1, base = op_mul(base, base)) {
    if (rest & 1) result = op_mul(result, base);
  }
  return result;
}

// For results that are about to be rounded to 16 bits or fewer. Their error is below 1e-6.
INLINE float one_plus_erf(float a) {
  // A minimax fit of log2(erfc(x)) / x.
  const float x = fabsf(a);
  const float slope =
      fmaf(fmaf(fmaf(fmaf(-0.00295453383f, x, 0.0296356401f), x, -0.148733903f), x, -0.918468798f), x,
           -1.62789688f);
  const float tail = quick_exp2(slope * x);
  return a < 0 ? tail : 2 - tail;
}

INLINE float one_plus_tanh(float a) { return 2 * quick_reciprocal(1 + quick_exp2(a * (-2 * kLog2E))); }
