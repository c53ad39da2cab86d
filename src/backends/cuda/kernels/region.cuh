#pragma once

// What the generated body of a region or an epilogue refers to.

#include "codes.cuh"

#define EACH_LANE UNROLL for (int lane = 0; lane < kLanes; ++lane)

// Formulas are unsigned. These read their operands as two's complement.
template <class Unsigned>
using SignedOf = Either<sizeof(Unsigned) == 8, int64, int32>;

// NVRTC moves a constant term out of an offset before it widens the rest, even where that rest has wrapped
// below zero, as in 39 - i. Widened with its sign, the rest is still right.
template <class T>
INLINE T* at(T* first, Index offset) {
  return first + SignedOf<Index>(offset);
}

template <class Unsigned>
INLINE Unsigned signed_min(Unsigned a, Unsigned b) {
  return SignedOf<Unsigned>(a) < SignedOf<Unsigned>(b) ? a : b;
}

template <class Unsigned>
INLINE Unsigned signed_max(Unsigned a, Unsigned b) {
  return SignedOf<Unsigned>(a) > SignedOf<Unsigned>(b) ? a : b;
}

template <class Unsigned>
INLINE Unsigned quotient(Unsigned a, Unsigned b) {
  return b == 0 ? 0 : a / b;
}

// Rounds down: for negative a, floor(a / b) is ~(~a / b).
template <class Unsigned>
INLINE Unsigned signed_quotient(Unsigned a, Unsigned b) {
  const Unsigned sign = SignedOf<Unsigned>(a) < 0 ? ~Unsigned(0) : 0;
  return quotient(a ^ sign, b) ^ sign;
}

// The order in which a kernel takes its pieces of work.
struct Direction {
  uint32 is_backwards;

  INLINE Index operator()(Index number, Index count) const {
    return is_backwards ? count - 1 - number : number;
  }
};

// Takes the innermost index off a row-major position.
INLINE Index peel(Index& position, Index extent) {
  const Index inner = position % extent;
  position /= extent;
  return inner;
}

// ir::scalar::Lookup.
INLINE int64 look_up(int64 index, int64 extent, bool is_used, uint32* fault_word, uint32 fault_code) {
  if (index < 0) index += extent;
  if (uint64(index) < uint64(extent)) return index;
  if (is_used) *fault_word = fault_code;
  return 0;
}
