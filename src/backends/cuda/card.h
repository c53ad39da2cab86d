#pragma once

#include <algorithm>
#include <string>

#include "base/format.h"

namespace tenon::backends::cuda {

// What tactics need to know of a GPU.
struct Card {
  int capability = 0;  // 90 for compute capability 9.0.
  int multiprocessors = 0;
  int shared_bytes = 0;  // The most that one block may ask for.
  // A newer GPU plays this card, from PTX for it and with Tenon's own kernels alone.
  bool is_stand_in = false;

  // For FP16 and INT8.
  bool has_mma() const { return capability >= 75; }
  bool has_bf16_and_tf32() const { return capability >= 80; }
  bool has_async_copies() const { return capability >= 80; }
  bool has_fp8() const { return capability >= 89; }
  bool has_dependent_launch() const { return capability >= 90; }
  bool has_clusters() const { return capability >= 90; }
  // Whether the Hopper tier may run.
  bool is_hopper() const { return capability == 90; }
  bool allows_libraries() const { return !is_stand_in; }

  Card standing_in_for(const Card& older) const {
    return {std::min(capability, older.capability), multiprocessors,
            std::min(shared_bytes, older.shared_bytes),
            /*is_stand_in=*/true};
  }

  // The driver keeps this much shared memory for each block.
  int reserved_shared_bytes() const { return capability >= 80 ? 1024 : 0; }
  // What each block may ask for if that many are to share a multiprocessor.
  int shared_bytes_for(int residents) const {
    return (shared_bytes + reserved_shared_bytes()) / residents - reserved_shared_bytes();
  }
  int residents_with(int64_t block_bytes) const {
    const int64_t taken = std::max<int64_t>(block_bytes + reserved_shared_bytes(), 1);
    return static_cast<int>((shared_bytes + reserved_shared_bytes()) / taken);
  }

  // What to compile for. Engines and caches serve any card with the same.
  std::string architecture() const {
    return fmt::format("{}_{}{}", is_stand_in ? "compute" : "sm", capability, is_hopper() ? "a" : "");
  }
};

// A common card of an architecture such as "sm_86". Throws, listing the names, for an unknown one.
Card card_named(std::string_view architecture);

}  // namespace tenon::backends::cuda
