#pragma once

#include <string>

#include "base/format.h"

namespace tenon::backends::cuda {

// What tactics need to know of a GPU.
struct Card {
  int capability = 0;  // 90 for compute capability 9.0.
  int multiprocessors = 0;
  int shared_bytes = 0;  // The most that one block may ask for.

  // The driver keeps this much shared memory for each block.
  static constexpr int kReservedSharedBytes = 1024;

  bool has_async_mma() const { return capability >= 80; }
  bool has_dependent_launch() const { return capability >= 90; }
  bool is_hopper() const { return capability == 90; }

  // What each block may ask for if that many are to share a multiprocessor.
  int shared_bytes_for(int residents) const {
    return (shared_bytes + kReservedSharedBytes) / residents - kReservedSharedBytes;
  }
  int residents_with(int64_t block_bytes) const {
    return static_cast<int>((shared_bytes + kReservedSharedBytes) / (block_bytes + kReservedSharedBytes));
  }

  std::string architecture() const { return fmt::format("sm_{}{}", capability, is_hopper() ? "a" : ""); }
};

}  // namespace tenon::backends::cuda
