#include "backends/cpu/workers.h"

#include <algorithm>

namespace tenon::backends::cpu {
namespace {

// Less work than this does not repay handing it to another core.
constexpr double kSecondsPerThread = 2e-6;

}  // namespace

std::optional<int64_t> Workers::Share::next() {
  for (; ranges_done_ < workers_.range_count_; ++ranges_done_) {
    Range& range = workers_.ranges_[(thread_ + ranges_done_) % workers_.range_count_];
    const int64_t item = range.next.fetch_add(1, std::memory_order_relaxed);
    if (item < range.end) return item;
  }
  return std::nullopt;
}

Workers::Workers(int threads) : pool_(threads), ranges_(pool_.size()), scratch_(pool_.size()) {}

void Workers::reserve(ScratchSize needed) {
  if (needed.shared > reserved_.shared) {
    shared_ = allocate_zeroed(needed.shared);
    reserved_.shared = needed.shared;
  }
  if (needed.per_thread > reserved_.per_thread) {
    for (auto& scratch : scratch_) scratch = allocate_zeroed(needed.per_thread);
    reserved_.per_thread = needed.per_thread;
  }
}

void Workers::run(int64_t items, double seconds, const std::function<void(Share&)>& body) {
  if (items == 0) return;
  const auto most = static_cast<double>(std::min<int64_t>(items, size()));
  range_count_ = static_cast<int>(std::clamp(seconds / kSecondsPerThread, 1.0, most));
  for (int part = 0; part < range_count_; ++part) {
    ranges_[part].next.store(items * part / range_count_, std::memory_order_relaxed);
    ranges_[part].end = items * (part + 1) / range_count_;
  }
  pool_.for_each(range_count_, [this, &body](int64_t /*part*/, int thread) {
    Share share(*this, thread);
    body(share);
  });
}

}  // namespace tenon::backends::cpu
