// Vector forms of ir/scalar_math.h, good to a few units in the last place over the whole range.

// Highway includes this once for each target.
#if defined(TENON_SIMD_MATH_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_SIMD_MATH_H
#undef TENON_SIMD_MATH_H
#else
#define TENON_SIMD_MATH_H
#endif

#include <hwy/highway.h>

#include <array>
#include <limits>

HWY_BEFORE_NAMESPACE();
namespace tenon::backends::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class V>
HWY_INLINE V minimum(V a, V b) {
  return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
}

template <class V>
HWY_INLINE V maximum(V a, V b) {
  return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
}

// Returns the `fraction` and sets the `exponent` for which exp(x) = (1 + fraction) * 2^exponent.
template <class D, class V, class Integers>
HWY_INLINE V split_exp(D d, V x, Integers& exponent) {
  const hn::RebindToSigned<D> integers;
  // Adding this rounds to an integer, and leaves it in the low bits.
  const V rounder = hn::Set(d, 0x1.8p23F);
  const V shifted = hn::MulAdd(x, hn::Set(d, 1.44269504F), rounder);
  exponent = hn::Sub(hn::BitCast(integers, shifted), hn::BitCast(integers, rounder));
  const V whole = hn::Sub(shifted, rounder);
  // ln 2 in two parts, the first so short that its product is exact.
  V rest = hn::NegMulAdd(whole, hn::Set(d, 0x1.62e4p-1F), x);
  rest = hn::NegMulAdd(whole, hn::Set(d, 1.42860682e-6F), rest);
  V series = hn::MulAdd(rest, hn::Set(d, 1.0F / 5040), hn::Set(d, 1.0F / 720));
  series = hn::MulAdd(rest, series, hn::Set(d, 1.0F / 120));
  series = hn::MulAdd(rest, series, hn::Set(d, 1.0F / 24));
  series = hn::MulAdd(rest, series, hn::Set(d, 1.0F / 6));
  series = hn::MulAdd(rest, series, hn::Set(d, 1.0F / 2));
  return hn::MulAdd(hn::Mul(rest, rest), series, rest);
}

template <class D, class Integers>
HWY_INLINE hn::Vec<D> power_of_two(D d, Integers exponent) {
  return hn::BitCast(d, hn::ShiftLeft<23>(hn::Add(exponent, hn::Set(hn::RebindToSigned<D>(), 127))));
}

// Unlike Min and Max, this keeps a NaN on every target.
template <class D, class V>
HWY_INLINE V clamped(D d, V x, float low, float high) {
  x = hn::IfThenElse(hn::Lt(x, hn::Set(d, low)), hn::Set(d, low), x);
  return hn::IfThenElse(hn::Gt(x, hn::Set(d, high)), hn::Set(d, high), x);
}

template <class D, class V>
HWY_INLINE V exponential(D d, V x) {
  hn::Vec<hn::RebindToSigned<D>> exponent;
  const V fraction = split_exp(d, clamped(d, x, -105, 89), exponent);
  // Scaling in two halves reaches subnormals and infinity.
  const auto half = hn::ShiftRight<1>(exponent);
  const V scale = power_of_two(d, half);
  return hn::Mul(hn::MulAdd(fraction, scale, scale), power_of_two(d, hn::Sub(exponent, half)));
}

template <class D, class V>
HWY_INLINE V sigmoid(D d, V x) {
  const V one = hn::Set(d, 1.0F);
  hn::Vec<hn::RebindToSigned<D>> exponent;
  // Beside the 1, a tiny power does not count; the highest exponent gives infinity.
  const V fraction = split_exp(d, clamped(d, hn::Neg(x), -80, 89), exponent);
  return hn::Div(one, hn::MulAdd(hn::Add(fraction, one), power_of_two(d, exponent), one));
}

// From exp(2x) - 1, which does not cancel near zero.
template <class D, class V>
HWY_INLINE V hyperbolic_tangent(D d, V x) {
  hn::Vec<hn::RebindToSigned<D>> exponent;
  const V fraction = split_exp(d, clamped(d, hn::Abs(hn::Add(x, x)), 0, 40), exponent);
  const V scale = power_of_two(d, exponent);
  const V less_one = hn::MulAdd(fraction, scale, hn::Sub(scale, hn::Set(d, 1.0F)));
  return hn::CopySign(hn::Div(less_one, hn::Add(less_one, hn::Set(d, 2.0F))), x);
}

// The coefficients are from the highest power down.
template <class D, class V, size_t kCount>
HWY_INLINE V polynomial(D d, V x, const std::array<float, kCount>& coefficients) {
  V sum = hn::Set(d, coefficients[0]);
#pragma GCC unroll 8
  for (size_t next = 1; next < kCount; ++next) sum = hn::MulAdd(sum, x, hn::Set(d, coefficients[next]));
  return sum;
}

template <class D, class V>
HWY_INLINE V error_function(D d, V x) {
  // Least-squares fits: of erf(x) / x in x^2 up to 1, and of log(erfc(x)) in x - 1 from there to 4.
  constexpr std::array kNear{7.87587487e-05F, -0.00080168643F, 0.00518908724F, -0.0268542115F,
                             0.112835944F,    -0.37612626F,    1.12837911F};
  constexpr std::array kFar{-1.97365534e-05F, 0.000279260945F, -0.00199188991F, 0.0100279851F,
                            -0.0415551625F,   -0.843108833F,   -2.63896728F,    -1.84960556F};
  const V one = hn::Set(d, 1.0F);
  const V size = clamped(d, hn::Abs(x), 0, 4);
  const V near = hn::Mul(size, polynomial(d, hn::Mul(size, size), kNear));
  const V far = hn::Sub(one, exponential(d, polynomial(d, hn::Sub(size, one), kFar)));
  return hn::CopySign(hn::IfThenElse(hn::Lt(size, one), near, far), x);
}

// With x = m * 2^e and m near 1, log(m) = 2 atanh((m - 1) / (m + 1)).
template <class D, class V>
HWY_INLINE V logarithm(D d, V x) {
  using Limits = std::numeric_limits<float>;
  const hn::RebindToSigned<D> integers;
  const V one = hn::Set(d, 1.0F);
  const auto is_subnormal = hn::Lt(x, hn::Set(d, Limits::min()));
  const auto bits = hn::BitCast(integers, hn::IfThenElse(is_subnormal, hn::Mul(x, hn::Set(d, 0x1p24F)), x));
  const auto shift = hn::ShiftRight<23>(hn::Sub(bits, hn::BitCast(integers, hn::Set(d, 0.70710678F))));
  const V m = hn::BitCast(d, hn::Sub(bits, hn::ShiftLeft<23>(shift)));
  const V e = hn::Sub(hn::ConvertTo(d, shift), hn::IfThenElseZero(is_subnormal, hn::Set(d, 24.0F)));
  const V ratio = hn::Div(hn::Sub(m, one), hn::Add(m, one));
  const V series =
      polynomial(d, hn::Mul(ratio, ratio), std::array{2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2.0F});
  V result = hn::MulAdd(e, hn::Set(d, 0.69314718F), hn::Mul(ratio, series));
  result = hn::IfThenElse(hn::Eq(x, hn::Zero(d)), hn::Set(d, -Limits::infinity()), result);
  result = hn::IfThenElse(hn::Lt(x, hn::Zero(d)), hn::Set(d, Limits::quiet_NaN()), result);
  return hn::IfThenElse(hn::Lt(x, hn::Set(d, Limits::infinity())), result, x);
}

}  // namespace tenon::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
