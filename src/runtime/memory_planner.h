#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/step_order.h"

namespace tenon::runtime {

// A buffer's claim on the arena.
struct Lifetime {
  int64_t bytes = 0;         // Already aligned. A buffer with none takes no part.
  std::vector<int> writers;  // Ascending steps; at least one.
  std::vector<int> users;    // Ascending steps: the writers, and the readers that follow one.

  int first() const { return users.front(); }
  int last() const { return users.back(); }
};

struct Placement {
  std::vector<int64_t> offsets;
  int64_t arena_bytes = 0;
  int64_t live_bytes = 0;
};

// Gives buffers that are alive together different memory. It aims first for a small arena, then for no reuse
// between steps that `data_order` lets run side by side, and then for reuse of what is still in cache.
Placement place(std::span<const Lifetime> buffers, const StepOrder& data_order);

}  // namespace tenon::runtime
