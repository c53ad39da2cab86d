#pragma once

// The meaning of each ScalarOp on the host. T is float, double, an integer type or bool, and one that the op
// accepts. Comparisons give 0 or 1 as a T. kSelect is left to the caller, since its operands differ in type.

#include <cmath>
#include <type_traits>

#include "base/error.h"
#include "ir/scalar_op.h"

namespace tenon::ir {

template <std::floating_point T>
T apply_scalar(ScalarOp op, T a, T b = 0) {
  switch (op) {
    case ScalarOp::kNeg: return -a;
    case ScalarOp::kAbs: return std::abs(a);
    case ScalarOp::kFloor: return std::floor(a);
    case ScalarOp::kCeil: return std::ceil(a);
    case ScalarOp::kRound: return std::nearbyint(a);
    case ScalarOp::kSqrt: return std::sqrt(a);
    case ScalarOp::kExp: return std::exp(a);
    case ScalarOp::kLog: return std::log(a);
    case ScalarOp::kSin: return std::sin(a);
    case ScalarOp::kCos: return std::cos(a);
    case ScalarOp::kTanh: return std::tanh(a);
    case ScalarOp::kErf: return std::erf(a);
    case ScalarOp::kSigmoid: return 1 / (1 + std::exp(-a));
    case ScalarOp::kExpm1: return std::expm1(a);
    case ScalarOp::kLog1p: return std::log1p(a);
    case ScalarOp::kTan: return std::tan(a);
    case ScalarOp::kAsin: return std::asin(a);
    case ScalarOp::kAcos: return std::acos(a);
    case ScalarOp::kAtan: return std::atan(a);
    case ScalarOp::kSinh: return std::sinh(a);
    case ScalarOp::kCosh: return std::cosh(a);
    case ScalarOp::kAsinh: return std::asinh(a);
    case ScalarOp::kAcosh: return std::acosh(a);
    case ScalarOp::kAtanh: return std::atanh(a);
    case ScalarOp::kAdd: return a + b;
    case ScalarOp::kSub: return a - b;
    case ScalarOp::kMul: return a * b;
    case ScalarOp::kDiv: return a / b;
    case ScalarOp::kRem: return std::fmod(a, b);
    case ScalarOp::kPow: return std::pow(a, b);
    case ScalarOp::kMin: return a < b || std::isnan(a) ? a : b;
    case ScalarOp::kMax: return a > b || std::isnan(a) ? a : b;
    case ScalarOp::kEqual: return a == b;
    case ScalarOp::kLess: return a < b;
    case ScalarOp::kLessOrEqual: return a <= b;
    default: throw check_failed("{} has no meaning on floats", op);
  }
}

inline uint64_t wrapping_power(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) result *= (exponent & 1) != 0 ? base : 1;
  return result;
}

template <std::integral T>
T apply_scalar(ScalarOp op, T a, T b = 0) {
  // Unsigned arithmetic wraps where signed arithmetic is undefined.
  const auto wide_a = static_cast<uint64_t>(a);
  const auto wide_b = static_cast<uint64_t>(b);
  const bool by_minus_one = std::is_signed_v<T> && b == static_cast<T>(-1);
  const auto is_negative = [](uint64_t wide) { return std::is_signed_v<T> && wide >> 63 != 0; };
  const uint64_t sign_bits = is_negative(wide_a) ? ~uint64_t{0} : 0;
  switch (op) {
    case ScalarOp::kNeg: return static_cast<T>(0 - wide_a);
    case ScalarOp::kAbs: return a > 0 || !std::is_signed_v<T> ? a : static_cast<T>(0 - wide_a);
    case ScalarOp::kNot: return !a;
    case ScalarOp::kAdd: return static_cast<T>(wide_a + wide_b);
    case ScalarOp::kSub: return static_cast<T>(wide_a - wide_b);
    case ScalarOp::kMul: return static_cast<T>(uint64_t{wide_a * wide_b});
    case ScalarOp::kDiv: return b == 0 ? T{0} : static_cast<T>(by_minus_one ? 0 - wide_a : a / b);
    case ScalarOp::kRem: return b == 0 || by_minus_one ? T{0} : static_cast<T>(a % b);
    case ScalarOp::kPow:
      return is_negative(wide_b) && a != 1 && ~wide_a != 0 ? T{0}
                                                           : static_cast<T>(wrapping_power(wide_a, wide_b));
    case ScalarOp::kMin: return a < b ? a : b;
    case ScalarOp::kMax: return a > b ? a : b;
    case ScalarOp::kAnd: return static_cast<T>(a & b);
    case ScalarOp::kOr: return static_cast<T>(a | b);
    case ScalarOp::kXor: return static_cast<T>(a ^ b);
    case ScalarOp::kShiftLeft: return static_cast<T>(uint64_t{wide_b < 64 ? wide_a << wide_b : 0});
    case ScalarOp::kShiftRight:
      return static_cast<T>(sign_bits ^ (wide_b < 64 ? (wide_a ^ sign_bits) >> wide_b : 0));
    case ScalarOp::kEqual: return a == b;
    case ScalarOp::kLess: return a < b;
    case ScalarOp::kLessOrEqual: return a <= b;
    default: throw check_failed("{} has no meaning on integers", op);
  }
}

}  // namespace tenon::ir
