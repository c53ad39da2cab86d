#pragma once

// Copies from global to shared memory, in units of 16 aligned bytes. A unit takes `bytes` from its source,
// and is filled up with zeros.
//
// A Copy starts when it is made. It has arrived once it has been committed, landed and waited for. Other
// work belongs between making and landing it.

#include "product.cuh"

#if __CUDA_ARCH__ >= 800

struct Copy {
  Copy() = default;
  INLINE Copy(uint32 to, const void* from, int bytes) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes) : "memory");
  }
  INLINE void land() const {}
};

INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int kStillInFlight>
INLINE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kStillInFlight) : "memory");
}

#else

// Before Ampere, a unit passes through registers. It is read whole, and trimmed only as it lands, so that
// nothing waits for the load until then.
class Copy {
 public:
  Copy() = default;
  INLINE Copy(uint32 to, const void* from, int bytes) : to_(to), bytes_(bytes) {
    if (bytes > 0) unit_ = *static_cast<const uint4*>(from);
  }

  INLINE void land() const {
    auto kept = bit_cast<Run<uint32, 4> >(unit_);
    if (bytes_ % 16 != 0) {
      UNROLL for (int word = 0; word < 4; ++word) kept.words[word] &=
          (uint64(1) << 8 * clamp(bytes_ - 4 * word, 0, 4)) - 1;
    }
    *static_cast<uint4*>(__cvta_shared_to_generic(to_)) = bit_cast<uint4>(kept);
  }

 private:
  uint4 unit_{};
  uint32 to_;
  int bytes_;
};

INLINE void commit_copies() {}

template <int kStillInFlight>
INLINE void wait_for_copies() {}

#endif
