#pragma once

#include <memory>

#include "backends/backend.h"

namespace tenon::runtime {

// Device memory for results. A block belongs to its holders alone, on any thread and for any time, and comes
// back when the last lets go, so that a loop that drops its results allocates nothing.
//
// The pool cannot see work that a holder has queued on a block. Whoever writes to a block next must be
// ordered after that work: Executor::run says how it is.
class ResultPool {
 public:
  using Source = backends::Buffer (backends::Device::*)(int64_t bytes);

  // Keeps at most `spares` idle blocks of each size class.
  ResultPool(backends::Device& device, size_t spares, Source source = &backends::Device::allocate);

  backends::Buffer take(int64_t bytes);
  // A block that never comes back. Idle ones make way for it, if memory is short.
  backends::Buffer allocate(int64_t bytes);
  int64_t allocations() const { return allocations_; }

 private:
  struct Shelves;
  struct Loan;

  backends::Device& device_;
  Source source_;
  std::shared_ptr<Shelves> shelves_;
  int64_t allocations_ = 0;
};

}  // namespace tenon::runtime
