#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <vector>

#include "base/arithmetic.h"
#include "base/bytes.h"
#include "base/thread_pool.h"

namespace tenon::backends::cpu {

// Working memory, in bytes. Nothing in it lasts from one step to the next.
struct ScratchSize {
  int64_t shared = 0;
  int64_t per_thread = 0;
};

// Grows `total` by an aligned piece, and returns where the piece starts.
inline int64_t append_piece(int64_t& total, int64_t bytes) {
  const int64_t start = round_up(total, kHostAlignment);
  total = start + bytes;
  return start;
}

// A stream's threads and their scratch.
class Workers {
 public:
  // One thread's part in a loop.
  class Share {
   public:
    std::byte* scratch() const { return workers_.scratch_[thread_].get(); }

    // Takes an item from this thread's own range, so that the next step finds its input in the same core's
    // cache. Once those run out, it helps the others.
    std::optional<int64_t> next();

   private:
    friend Workers;
    Share(Workers& workers, int thread) : workers_(workers), thread_(thread) {}

    Workers& workers_;
    int thread_;
    int ranges_done_ = 0;
  };

  explicit Workers(int threads);

  int size() const { return pool_.size(); }
  void reserve(ScratchSize needed);
  std::byte* shared_scratch() const { return shared_.get(); }

  // Calls body(share) on as many threads as about `seconds` of work are worth. It allocates nothing.
  template <class Body>
  void share(int64_t items, double seconds, const Body& body) {
    run(items, seconds, std::cref(body));
  }

 private:
  struct alignas(kHostAlignment) Range {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  void run(int64_t items, double seconds, const std::function<void(Share&)>& body);

  ThreadPool pool_;
  std::vector<Range> ranges_;
  int range_count_ = 0;
  ScratchSize reserved_{-1, -1};
  std::shared_ptr<std::byte> shared_;
  std::vector<std::shared_ptr<std::byte>> scratch_;
};

}  // namespace tenon::backends::cpu
