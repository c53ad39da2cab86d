// What a program that embeds the library relies on.

#include <malloc.h>

#include <atomic>
#include <cstring>
#include <mutex>
#include <set>
#include <thread>

#include "api/library.h"
#include "base/system.h"
#include "support/aligned_blocks.h"

namespace tenon {
namespace {

using Numbers = std::vector<float>;
using Embedding = OnEachDevice;
INSTANTIATE_TEST_SUITE_P(Devices, Embedding, testing::Values("cpu", "cuda"),
                         [](auto run) { return run.param; });

int64_t host_bytes_in_use() {
#ifdef _WIN32
  int64_t bytes = 0;
  for (_HEAPINFO block{}; _heapwalk(&block) == _HEAPOK;)
    bytes += block._useflag == _USEDENTRY ? block._size : 0;
  EXPECT_GT(bytes, 0);
  return bytes;
#else
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
#endif
}

// By the driver's count, which includes kernels and graphs.
int64_t gpu_bytes_in_use() {
  const SharedLibrary driver(kOnWindows ? "nvcuda.dll" : "libcuda.so.1");
  const auto call = [&]<class... Arguments>(const char* name, Arguments... arguments) {
    EXPECT_EQ(reinterpret_cast<int (*)(Arguments...)>(driver.find(name))(arguments...), 0) << name;
  };
  void* context = nullptr;
  size_t free = 0, total = 0;
  call("cuDevicePrimaryCtxRetain", &context, 0);
  call("cuCtxPushCurrent_v2", context);
  call("cuMemGetInfo_v2", &free, &total);
  call("cuCtxPopCurrent_v2", &context);
  return static_cast<int64_t>(total - free);
}

// Returns how many runs were wrong.
int run_mixed_shapes(Context& context, int runs, int seed) {
  int wrong = 0;
  for (int run = 0; run < runs; ++run) {
    const int rows = 1 + (run * 7 + seed) % 90;  // More shapes than a context remembers.
    Numbers x, expected;
    for (int row = 0; row < rows; ++row) {
      const auto value = static_cast<float>(seed + row + run % 100);
      x.insert(x.end(), {value, 0});
      expected.insert(expected.end(), {value, 2 * value, 3 * value});
    }
    wrong += floats_in(context.run({{"x", view_of(x, {rows, 2})}}).at(0)) != expected ? 1 : 0;
  }
  return wrong;
}

TEST_P(Embedding, EightThreadsShareAnEngine) {
  const Engine engine = build(dense_network(), exact(), environment());
  std::atomic<int> wrong = 0;
  {
    std::vector<std::jthread> threads;
    for (int seed = 0; seed < 8; ++seed) {
      threads.emplace_back([&, seed] {
        Context context(engine);
        wrong += run_mixed_shapes(context, 1250, seed);
        wrong += engine.describe().outputs.at(0).name != "y" ? 1 : 0;
      });
    }
  }
  EXPECT_EQ(wrong, 0);
}

TEST_P(Embedding, MemoryStaysFlatOverRunsAndLoads) {
  const std::filesystem::path file = folder_.path() / "dense.tenon";
  build(dense_network(), exact(), environment()).save(file);
  Context context(load(file, environment()));
  const auto work = [&](int runs, int loads) {
    EXPECT_EQ(run_mixed_shapes(context, runs, 0), 0);
    for (int round = 0; round < loads; ++round)
      EXPECT_EQ(run_on_rows(load(file, environment()), {1, 0}), (Numbers{1, 2, 3}));
    return std::pair(host_bytes_in_use(), GetParam() == std::string("cpu") ? 0 : gpu_bytes_in_use());
  };
  const auto [host_before, gpu_before] = work(1'000, 5);
  const auto [host_after, gpu_after] = work(100'000, 200);
  RecordProperty("host_growth", static_cast<int>(host_after - host_before));
  // Less than the smallest block, lost on one run in ten.
  EXPECT_LT(host_after - host_before, 100'000 / 10 * 16);
  EXPECT_LE(gpu_after, gpu_before);
}

TEST_P(Embedding, AnEngineGoesThroughMemory) {
  const Engine engine = build(dense_network(), exact(), environment());
  std::vector<std::byte> shifted = engine.serialize();
  shifted.insert(shifted.begin(), std::byte{0});
  const Engine loaded = deserialize(std::span(shifted).subspan(1), environment());
  EXPECT_TRUE(is_refused([&] { deserialize(shifted, environment()); }, {"not an engine file"}));
  std::ranges::fill(shifted, std::byte{0});
  EXPECT_EQ(run_on_rows(loaded, {3, 1}), (Numbers{0, 11, 3}));
  EXPECT_EQ(loaded.serialize(), engine.serialize());
}

TEST_P(Embedding, ABuildCanBeCancelledWhereverItAsks) {
  for (int patience = 0;; ++patience) {
    const ScratchFolder cold;
    Environment impatient = environment();
    impatient.cache_dir = cold.path();
    int asked = 0;
    impatient.should_cancel = [&] { return asked++ == patience; };
    std::optional<Engine> engine;
    const auto stopped = fails(ErrorKind::kCancelled,
                               [&] { engine = build(dense_network(), exact(), impatient); }, {"cancelled"});
    if (asked <= patience) {
      EXPECT_GT(patience, 5);
      EXPECT_EQ(run_on_rows(engine.value(), {1, 0}), (Numbers{1, 2, 3}));
      return;
    }
    ASSERT_TRUE(stopped) << "at question " << patience;
  }
}

TEST_P(Embedding, NothingIsLeftHalfMade) {
  Engine engine = build(dense_network(), exact(), environment());
  Context context(engine);
  const Engine other_engine = std::move(engine);  // NOLINT(performance-move-const-arg)
  const Context other_context = std::move(context);
  // NOLINTBEGIN(bugprone-use-after-move)
  EXPECT_EQ(run_on_rows(engine, {1, 0}), run_on_rows(other_engine, {1, 0}));
  EXPECT_TRUE(is_refused([&] { context.run({}); }, {"moved from"}));
  // NOLINTEND(bugprone-use-after-move)
}

TEST_P(Embedding, ARefitLeavesTheOldEngineAsItWas) {
  const Engine engine = build(dense_network(), exact(), environment());
  ASSERT_EQ(engine.weights().size(), 1);
  EXPECT_EQ(engine.weights()[0].shape, (Ints{2, 3}));
  Numbers w{6, 5, 4, 3, 2, 1};
  const Engine refitted = engine.refit({{"w", view_of(w, {2, 3})}});
  w.assign(6, 0);
  EXPECT_EQ(run_on_rows(refitted, {1, 1}), (Numbers{9, 7, 5}));
  EXPECT_EQ(run_on_rows(engine, {1, 0}), (Numbers{1, 2, 3}));
}

TEST_P(Embedding, AnEditedCopyLeavesTheNetworkAsItWas) {
  const Network original = dense_network();
  Network edited = original;
  edited.replace("y", edited.add("Neg", {"t"}));
  EXPECT_EQ(run_on_rows(build(edited, exact(), environment()), {0, 1}), (Numbers{4, -5, 6}));
  EXPECT_EQ(run_on_rows(build(original, exact(), environment()), {0, 1}), (Numbers{0, 5, 0}));
}

TEST_P(Embedding, ACustomOperatorDoublesADynamicSize) {
  Environment with_twice = environment();
  with_twice.operators = {
      {.name = "Twice",
       .infer =
           [](const auto& inputs, const Attributes&) {
             return Inference{{{DType::kFp32, {inputs[0].shape[0] * 2, inputs[0].shape[1]}}}};
           },
       .reference =
           [](const auto& inputs, const Attributes&, const auto& outputs) {
             for (const int half : {0, 1})
               std::memcpy(static_cast<char*>(outputs[0].data) + half * inputs[0].bytes(), inputs[0].data,
                           inputs[0].bytes());
           },
       .cuda_source = "__device__ void run(long long i, auto x, auto y) { y[i] = x[i % x.size()]; }"}};
  Network network = dense_network();
  network.replace("y", network.add("Twice", {"y"}));
  EXPECT_EQ(run_on_rows(build(network, exact(), with_twice), {1, 0}), (Numbers{1, 2, 3, 1, 2, 3}));
}

class UsersAllocator : public testing::Test {
 protected:
  Environment with(decltype(Environment::allocate) allocate) const {
    return {.device = "cpu", .cache_dir = folder_.path(), .allocate = std::move(allocate)};
  }

 private:
  ScratchFolder folder_;
};

TEST_F(UsersAllocator, GivesResultsAndGetsEverythingBack) {
  std::mutex mutex;
  std::set<void*> live;
  const auto allocate = [&](int64_t bytes, Memory memory) {
    EXPECT_EQ(memory, Memory::kHost);
    void* block = std::memset(allocate_block(bytes), 0xff, bytes);
    const std::scoped_lock lock(mutex);
    live.insert(block);
    return std::shared_ptr<void>(block, [&](void* start) {
      const std::scoped_lock returning(mutex);
      live.erase(start);
      free_block(start);
    });
  };
  Numbers x{3, 1};
  std::vector<Array> results =
      Context(build(dense_network(), {}, with(allocate))).run({{"x", view_of(x, {1, 2})}});
  EXPECT_EQ(floats_in(results.at(0)), (Numbers{0, 11, 3}));
  EXPECT_EQ(live, std::set{results[0].data});
  results.clear();
  EXPECT_TRUE(live.empty());
}

TEST_F(UsersAllocator, MayRefuseButNotMisalign) {
  const auto none = [](int64_t, Memory) { return nullptr; };
  EXPECT_TRUE(fails(ErrorKind::kUnavailable, [&] { build(dense_network(), {}, with(none)); },
                    {"out of memory", "allocator"}));
  alignas(256) static std::array<char, 2> place;
  const auto odd = [](int64_t, Memory) { return std::shared_ptr<void>(&place[1], [](void*) {}); };
  EXPECT_TRUE(fails(ErrorKind::kUnavailable, [&] { build(dense_network(), {}, with(odd)); },
                    {"align blocks to 256"}));
}

}  // namespace
}  // namespace tenon
