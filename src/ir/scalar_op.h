#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "tenon/dtype.h"

namespace tenon::ir {

// What Elementwise can apply. Operands share one type, but for kSelect's first, which is a bool. Integer
// arithmetic wraps, and an integer divided by zero gives zero. scalar_math.h defines each of them.
enum class ScalarOp : uint8_t {
  kNeg,
  kAbs,
  kFloor,
  kCeil,
  kRound,  // Ties to even.
  kSqrt,
  kExp,
  kLog,
  kSin,
  kCos,
  kTanh,
  kErf,
  kSigmoid,
  kExpm1,
  kLog1p,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  kNot,
  kAdd,
  kSub,
  kMul,
  kDiv,  // Integers truncate.
  kRem,  // With the sign of the dividend.
  kPow,  // Integers truncate, if the exponent is negative.
  kMin,  // NaN if either operand is.
  kMax,
  kAnd,  // These three work bit by bit.
  kOr,
  kXor,
  kShiftLeft,   // A negative count is taken as huge, and shifts every bit out.
  kShiftRight,  // The same, and it keeps the sign.
  kEqual,
  kLess,
  kLessOrEqual,
  kSelect,
};

// The name is also how engine files store the op.
std::string_view name_of(ScalarOp op);
std::optional<ScalarOp> scalar_op_named(std::string_view name);

int arity(ScalarOp op);
bool accepts(ScalarOp op, DType operands);
DType result_type(ScalarOp op, DType operands);

}  // namespace tenon::ir
