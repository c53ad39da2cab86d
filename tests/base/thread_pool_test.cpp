#include "base/thread_pool.h"

#include "base/error.h"
#include "support/failures.h"

namespace tenon {
namespace {

TEST(ThreadPool, VisitsEachItemOnce) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    ASSERT_EQ(pool.size(), threads);
    for (int count = 0; count < 100; ++count) {
      std::vector<int> visits(count);
      pool.for_each(count, [&](int64_t item, int /*thread*/) { ++visits.at(item); });
      ASSERT_EQ(visits, std::vector(count, 1));
    }
  }
}

// With more threads than cores, many come late to a loop, or miss it.
TEST(ThreadPool, ALateWorkerTouchesNoFinishedLoop) {
  ThreadPool pool(8);
  for (int64_t round = 0; round < 20000; ++round) {
    std::vector<int64_t> sums(2 + round % 5);
    pool.for_each(std::ssize(sums), [&sums, round](int64_t item, int /*thread*/) { sums.at(item) += round; });
    ASSERT_EQ(sums, std::vector(sums.size(), round));
  }
}

TEST(ThreadPool, WakesEveryThreadAndGivesEachItsOwnNumber) {
  ThreadPool pool(3);
  std::this_thread::sleep_for(std::chrono::milliseconds(5));  // Longer than the workers spin.
  std::atomic<int> busy = 0;  // With MinGW, a std::latch can miss its wake-up.
  std::vector<int> items(3);
  pool.for_each(3, [&](int64_t /*item*/, int thread) {
    for (++busy; busy < 3;) std::this_thread::yield();
    ++items.at(thread);
  });
  EXPECT_EQ(items, std::vector(3, 1));
}

TEST(ThreadPool, RethrowsAFailureAndCarriesOn) {
  ThreadPool pool(3);
  const auto fail_once = [](int64_t item, int /*thread*/) {
    if (item == 17) throw bad_input("item {}", item);
  };
  EXPECT_TRUE(is_refused([&] { pool.for_each(1000, fail_once); }, {"item 17"}));
  std::atomic<int64_t> sum = 0;
  pool.for_each(100, [&](int64_t item, int /*thread*/) { sum += item; });
  EXPECT_EQ(sum, 4950);
}

}  // namespace
}  // namespace tenon
