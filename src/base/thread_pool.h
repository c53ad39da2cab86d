#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace tenon {

// Runs loops on a fixed set of threads, of which the caller is one. Workers spin briefly between loops,
// since a network's steps follow each other faster than a sleeping thread wakes. A loop waits only for the
// workers that joined it, so one that has lost its core to another program holds nothing up.
class ThreadPool {
 public:
  // 0 means one thread per core.
  explicit ThreadPool(int threads = 0);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(workers_.size()) + 1; }

  // Calls body(item, thread) for each item below `count`, with `thread` below size(), and rethrows the first
  // exception. One loop runs at a time: a body must not start another on the same pool.
  using Body = std::function<void(int64_t item, int thread)>;
  void for_each(int64_t count, const Body& body);

 private:
  void serve(int thread);
  void take_items(int thread);

  const Body* body_ = nullptr;
  int64_t count_ = 0;
  std::atomic<int64_t> next_item_ = 0;
  std::atomic<int> generation_ = 0;
  std::atomic<int> busy_workers_ = 0;
  std::atomic<bool> is_open_ = false;  // Whether workers may join the loop.
  std::atomic<bool> is_stopping_ = false;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  std::vector<std::thread> workers_;
};

}  // namespace tenon
