#include "base/thread_pool.h"

#include <chrono>
#include <utility>

#include "base/system.h"
#include "base/system_wait.h"

namespace tenon {
namespace {

void await_change(const std::atomic<int>& value, int old) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
  while (value.load() == old) {
    if (std::chrono::steady_clock::now() > deadline) sleep_while_equal(value, old);
  }
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  if (threads <= 0) threads = usable_cores();
  for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
}

ThreadPool::~ThreadPool() {
  is_stopping_ = true;
  ++generation_;
  wake_sleepers(generation_);
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::for_each(int64_t count, const Body& body) {
  if (count <= 1 || workers_.empty()) {
    for (int64_t item = 0; item < count; ++item) body(item, 0);
    return;
  }
  body_ = &body;
  count_ = count;
  next_item_ = 0;
  is_open_ = true;
  ++generation_;
  wake_sleepers(generation_);
  take_items(0);
  is_open_ = false;
  while (const int busy = busy_workers_.load()) await_change(busy_workers_, busy);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::serve(int thread) {
  for (int seen = 0;;) {
    await_change(generation_, seen);
    seen = generation_.load();
    if (is_stopping_) return;
    // In this order, either the caller sees this worker busy, or this worker sees the loop closed.
    ++busy_workers_;
    if (is_open_) take_items(thread);
    if (--busy_workers_ == 0) wake_sleepers(busy_workers_);
  }
}

void ThreadPool::take_items(int thread) {
  try {
    for (int64_t item = next_item_++; item < count_; item = next_item_++) (*body_)(item, thread);
  } catch (...) {
    next_item_ = count_;
    const std::scoped_lock lock(failure_mutex_);
    if (!failure_) failure_ = std::current_exception();
  }
}

}  // namespace tenon
