#pragma once

#include <algorithm>
#include <string>

#include "base/format.h"

namespace tenon::backends::cuda {

// What tactics need to know of a GPU.
struct Card {
  int capability = 0;  // 90 for compute capability 9.0.
  int multiprocessors = 0;
  int shared_bytes = 0;        // The most that one block may ask for.
  bool is_restricted = false;  // To what an Ampere card can do, with Tenon's own kernels.

  // The driver keeps this much shared memory for each block.
  static constexpr int kReservedSharedBytes = 1024;

  bool has_async_mma() const { return capability >= 80; }
  bool has_fp8() const { return capability >= 89 && !is_restricted; }
  bool has_dependent_launch() const { return capability >= 90 && !is_restricted; }
  bool has_clusters() const { return capability >= 90 && !is_restricted; }
  // Whether the Hopper tier may run.
  bool is_hopper() const { return capability == 90 && !is_restricted; }
  bool allows_libraries() const { return !is_restricted; }

  Card restricted_to_ampere() const {
    Card card = *this;
    card.shared_bytes = std::min(shared_bytes, 99 << 10);
    card.is_restricted = true;
    return card;
  }

  // What each block may ask for if that many are to share a multiprocessor.
  int shared_bytes_for(int residents) const {
    return (shared_bytes + kReservedSharedBytes) / residents - kReservedSharedBytes;
  }
  int residents_with(int64_t block_bytes) const {
    return static_cast<int>((shared_bytes + kReservedSharedBytes) / (block_bytes + kReservedSharedBytes));
  }

  // What to compile for, which a restriction does not change.
  std::string architecture() const { return fmt::format("sm_{}{}", capability, capability == 90 ? "a" : ""); }
  // Engines and caches serve any card with the same target.
  std::string target() const { return architecture() + (is_restricted ? " restricted to ampere" : ""); }
};

// A common card of an architecture such as "sm_86". Throws, listing the names, for an unknown one.
Card card_named(std::string_view architecture);

}  // namespace tenon::backends::cuda
