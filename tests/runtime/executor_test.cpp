#include "runtime/executor.h"

#include <gmock/gmock.h>

#include <array>

#include "backends/allocation.h"
#include "runtime/toy.h"
#include "support/aligned_blocks.h"
#include "support/failures.h"

namespace tenon::runtime {
namespace {

using Floats = std::vector<float>;

// y = a + b + 4 and z = a + 3, over n from 0 to 1000. Step 0 reads a, step 2 reads b, and 3 and 4 write y and
// z.
Plan two_by_two() {
  const ir::Dim n = ir::Dim::symbol(0);
  const ir::TensorType type{DType::kFp32, {n}};
  Plan plan{.symbols = {{"n", 0, 4, 1000}},
            .inputs = {{"a", type}, {"b", type}},
            .outputs = {{"y", type}, {"z", type}}};
  const Location inner = toy::add_layer(plan, {toy::add_layer(plan, {toy::input(0)}, n)}, n);
  toy::add_step(plan, {toy::add_layer(plan, {inner, toy::input(1)}, n), toy::output(0)}, n);
  toy::add_step(plan, {inner, toy::output(1)}, n);
  return plan;
}

Floats values_of(const Array& array) {
  const auto* start = static_cast<const float*>(array.data);
  return {start, start + array.elements()};
}

// The parameter is where the device's memory is, and with it the arrays.
class ExecutorTest : public testing::TestWithParam<Memory> {
 protected:
  Executor make_executor(Plan plan = two_by_two()) {
    return Executor(std::make_shared<Program>(std::move(plan), toy::open_device(GetParam(), counts_)));
  }

  static Array filled(int64_t size, float value, Memory memory = GetParam(), size_t misalignment = 0) {
    const auto block = allocate_zeroed(size * sizeof value + misalignment);
    std::fill_n(reinterpret_cast<float*>(block.get() + misalignment), size, value);
    return {DType::kFp32, {size}, block.get() + misalignment, memory, block};
  }

  static NamedArrays inputs_of(int64_t size) { return {{"a", filled(size, 10)}, {"b", filled(size, 20)}}; }

  static void expect_right(std::span<const Array> outputs, int64_t size) {
    ASSERT_EQ(outputs.size(), 2);
    EXPECT_EQ(values_of(outputs[0]), Floats(size, 34));
    EXPECT_EQ(values_of(outputs[1]), Floats(size, 13));
  }

  toy::Counts counts_;
};

INSTANTIATE_TEST_SUITE_P(On, ExecutorTest, testing::Values(Memory::kHost, Memory::kCuda),
                         [](const auto& info) { return info.param == Memory::kHost ? "Host" : "Gpu"; });

TEST_P(ExecutorTest, RunsAtAnyShapeWhileTheArenaMoves) {
  Executor executor = make_executor();
  for (const int64_t size : {3, 0, 1000, 3, 70, 1000}) expect_right(executor.run(inputs_of(size)), size);
  EXPECT_EQ(counts_.recordings, 3);
  EXPECT_EQ(counts_.transfers, 0);
}

TEST_P(ExecutorTest, AShapeAlreadySeenAllocatesNothing) {
  Executor executor = make_executor();
  std::vector<Array> held;
  const auto run_all = [&] {
    for (const int64_t size : {3, 3, 1000, 1000, 70, 70}) held = executor.run(inputs_of(size));
  };
  run_all();
  const int on_device = counts_.allocations;
  const int64_t reported = executor.allocations();
  for (int round = 0; round < 5; ++round) run_all();
  EXPECT_EQ(counts_.allocations, on_device);
  EXPECT_EQ(executor.allocations(), reported);
}

TEST_P(ExecutorTest, HeldResultsStayAsTheyAreAndOutliveIt) {
  std::vector<std::vector<Array>> held;
  {
    Executor executor = make_executor();
    for (const float a : {0, 1, 2, 3, 4, 5})
      held.push_back(executor.run({{"a", filled(2, a)}, {"b", filled(2, 0)}}));
  }
  for (size_t a = 0; a < held.size(); ++a) EXPECT_EQ(values_of(held[a][1]), Floats(2, a + 3));
}

TEST_P(ExecutorTest, PatchesOnlyTheStepsThatTouchAMovedArray) {
  Executor executor = make_executor();
  NamedArrays inputs = inputs_of(4);
  std::array outputs{filled(4, 0), filled(4, 0)};
  const auto patched = [&] {
    executor.enqueue(inputs, outputs, nullptr);
    expect_right(outputs, 4);
    return std::exchange(counts_.updates, {});
  };
  EXPECT_EQ(patched(), std::vector<int>{});
  EXPECT_EQ(patched(), std::vector<int>{});
  inputs["b"] = filled(4, 20);
  EXPECT_EQ(patched(), std::vector{2});
  inputs["a"] = filled(4, 10);
  outputs[1] = filled(4, 0);
  EXPECT_EQ(patched(), (std::vector{0, 4}));
  EXPECT_EQ(counts_.recordings, 1);
}

TEST_P(ExecutorTest, ForgetsTheLeastRecentlyUsedShape) {
  constexpr int kLimit = Executor::kRememberedShapes;
  Executor executor = make_executor();
  for (int size = 2; size < 2 * kLimit; ++size) {
    executor.run(inputs_of(1));
    executor.run(inputs_of(size));
  }
  EXPECT_EQ(counts_.live_recordings, kLimit);
  EXPECT_EQ(counts_.recordings, 2 * kLimit - 1);
  expect_right(executor.run(inputs_of(2)), 2);
  EXPECT_EQ(counts_.recordings, 2 * kLimit);
}

TEST_P(ExecutorTest, KeepsWhatACapturedRunHasUsed) {
  std::vector<std::weak_ptr<void>> blocks;
  const auto allocate = [&](int64_t bytes, Memory) {
    const std::shared_ptr<void> block(allocate_block(bytes), free_block);
    blocks.emplace_back(block);
    return block;
  };
  const auto device = backends::with_allocator(toy::open_device(GetParam(), counts_), allocate);
  Executor executor(std::make_shared<Program>(two_by_two(), device));
  const auto enqueue = [&](int64_t size) {
    executor.enqueue(inputs_of(size), std::array{filled(size, 0), filled(size, 0)}, nullptr);
  };
  enqueue(1);
  EXPECT_FALSE(executor.has_been_captured());
  counts_.is_captured = true;
  enqueue(1);
  counts_.is_captured = false;
  EXPECT_TRUE(executor.has_been_captured());

  const std::vector captured = blocks;
  for (int size = 900; size < 1000; ++size) enqueue(size);
  EXPECT_THAT(captured, testing::Each(testing::Property(&std::weak_ptr<void>::expired, false)));
  EXPECT_TRUE(blocks.at(captured.size()).expired());
  const int recordings = counts_.recordings;
  enqueue(1);
  EXPECT_EQ(counts_.recordings, recordings);
}

TEST_P(ExecutorTest, IdleResultsMakeWayWhenMemoryIsShort) {
  // Room for the arena and the results of the largest run, but not for those of all sizes.
  const auto device = backends::with_memory_limit(toy::open_device(GetParam(), counts_), 24'000);
  Executor executor(std::make_shared<Program>(two_by_two(), device));
  for (int size = 100; size <= 1000; size += 100) expect_right(executor.run(inputs_of(size)), size);
}

TEST_P(ExecutorTest, StagesMisalignedArrays) {
  const std::array outputs{filled(5, 0, GetParam(), 4), filled(5, 0)};
  make_executor().enqueue({{"a", filled(5, 10, GetParam(), 8)}, {"b", filled(5, 20)}}, outputs, nullptr);
  expect_right(outputs, 5);
  EXPECT_EQ(counts_.transfers, 2);
}

TEST(IntegratedGpu, CopiesOnlyTheHostsArraysThatItCannotReach) {
  toy::Counts counts;
  const auto device = backends::with_memory_limit(toy::open_integrated_gpu(counts), 1 << 20);
  Executor executor(std::make_shared<Program>(two_by_two(), device));
  Floats pageable(4, 10);
  const Array plain{DType::kFp32, {4}, pageable.data(), Memory::kHost};
  const std::vector<Array> first = executor.run({{"a", plain}, {"b", plain}});
  EXPECT_EQ(counts.transfers, 2);
  EXPECT_EQ(first[0].memory, Memory::kHost);

  const NamedArrays locked{{"a", first[0]}, {"b", first[1]}};
  EXPECT_EQ(values_of(executor.run(locked)[0]), Floats(4, 24 + 13 + 4));
  const int allocations = counts.allocations;
  EXPECT_EQ(values_of(executor.run(locked)[1]), Floats(4, 24 + 3));
  EXPECT_EQ(counts.allocations, allocations);
  EXPECT_EQ(counts.transfers, 2);
}

TEST_P(ExecutorTest, AnOutputMayOverwriteAnInput) {
  Plan plan = two_by_two();
  std::swap(plan.steps[2], plan.steps[4]);  // Now z is written before b is read.
  std::swap(plan.steps[3], plan.steps[4]);
  const NamedArrays inputs = inputs_of(4);
  const std::array outputs{filled(4, 0), inputs.at("b")};
  make_executor(plan).enqueue(inputs, outputs, nullptr);
  expect_right(outputs, 4);
}

TEST_P(ExecutorTest, ResultsAreOnTheGpuIfAnyInputIs) {
  Executor executor = make_executor();
  for (const Memory memory : {Memory::kHost, GetParam()}) {
    const auto outputs = executor.run({{"a", filled(3, 10, Memory::kHost)}, {"b", filled(3, 20, memory)}});
    expect_right(outputs, 3);
    EXPECT_EQ(outputs[0].memory, memory);
  }
}

TEST_P(ExecutorTest, EnqueueUsesTheCallersStreamAndWaitsOnlyForTheHost) {
  Executor executor = make_executor();
  int stream = 0;
  executor.enqueue(inputs_of(4), std::array{filled(4, 0), filled(4, 0)}, &stream);
  EXPECT_EQ(counts_.waits, GetParam() == Memory::kHost ? 1 : 0);
  executor.run({{"a", filled(4, 0, Memory::kHost)}, {"b", filled(4, 0, Memory::kHost)}});
  EXPECT_EQ(counts_.replayed_on, (std::vector<std::optional<void*>>{&stream, std::nullopt}));
}

TEST_P(ExecutorTest, AFailedLookupNamesItsLayerAndIsForgotten) {
  Plan plan = two_by_two();
  plan.steps[2].checks_indices = true;
  Executor executor = make_executor(plan);
  EXPECT_TRUE(is_refused(
      [&] {
        executor.run({{"a", filled(2, 1)}, {"b", filled(2, -1)}});
      },
      {"an index is out of range in layer 'layer2' (Sum)"}));
  expect_right(executor.run(inputs_of(2)), 2);
}

TEST_P(ExecutorTest, AFailedLookupUnderCaptureIsReportedByTheNextCall) {
  Plan plan = two_by_two();
  plan.steps[2].checks_indices = true;
  Executor executor = make_executor(plan);
  const auto capture_bad_run = [&] {
    counts_.is_captured = true;
    const int transfers = counts_.transfers;
    executor.enqueue({{"a", filled(2, 1)}, {"b", filled(2, -1)}}, std::array{filled(2, 0), filled(2, 0)},
                     nullptr);
    EXPECT_EQ(counts_.transfers, transfers);
    counts_.is_captured = false;
  };
  capture_bad_run();
  EXPECT_TRUE(is_refused([&] { executor.check_replays(); }, {"earlier replay", "'layer2'"}));
  EXPECT_NO_THROW(executor.check_replays());
  capture_bad_run();
  EXPECT_TRUE(is_refused([&] { executor.run(inputs_of(2)); }, {"earlier replay", "'layer2'"}));
  expect_right(executor.run(inputs_of(2)), 2);
}

TEST_P(ExecutorTest, SaysWhatIsWrongWithAnInput) {
  Plan plan = two_by_two();
  plan.guards.push_back(
      {ir::Guard::Relation::kEqual, mod(ir::Dim::symbol(0), 2), 0, "'halve' needs an even size"});
  Executor executor = make_executor(plan);
  const auto refuses = [&](const NamedArrays& inputs, std::string_view message) {
    return is_refused([&] { executor.run(inputs); }, {message});
  };
  const Array good = filled(4, 0);
  const auto with_b = [&](Array b) { return NamedArrays{{"a", good}, {"b", std::move(b)}}; };
  EXPECT_TRUE(refuses({{"a", good}, {"B", good}}, "no input 'B': expected 'a' (fp32[n]), 'b' (fp32[n])"));
  EXPECT_TRUE(refuses({{"a", good}, {"b", good}, {"c", good}}, "no input 'c'"));
  EXPECT_TRUE(refuses({{"b", good}}, "input 'a' is missing: expected fp32[n], found only 'b'"));
  EXPECT_TRUE(
      refuses(with_b({DType::kInt32, {4}, good.data}), "input 'b': expected the type fp32, found int32"));
  EXPECT_TRUE(refuses(with_b({DType::kFp32, {2, 2}, good.data}), "expected the shape [n], found [2, 2]"));
  EXPECT_TRUE(refuses(with_b(filled(6, 0)), "found [6]: axis 0 must be 4, as in input 'a'"));
  EXPECT_TRUE(refuses(with_b({DType::kFp32, {4}}), "input 'b': expected 16 bytes, found a null pointer"));
  EXPECT_TRUE(refuses({{"a", {DType::kFp32, {-2}}}, {"b", good}}, "n must be at least 0"));
  EXPECT_TRUE(
      refuses(inputs_of(1002), "input 'a': expected the shape [n], found [1002]: n must be at most 1000"));
  EXPECT_TRUE(refuses(inputs_of(3), "input 'b' of shape [3]: 'halve' needs an even size"));
  if (GetParam() == Memory::kHost) {
    EXPECT_TRUE(refuses(with_b(filled(4, 0, Memory::kCuda)), "input 'b': expected host memory"));
  }
  expect_right(executor.run(inputs_of(4)), 4);
}

TEST_P(ExecutorTest, SaysWhatIsWrongWithAnOutput) {
  Executor executor = make_executor();
  const auto refuses = [&](const std::vector<Array>& outputs, std::string_view message) {
    return is_refused([&] { executor.enqueue(inputs_of(4), outputs, nullptr); }, {message});
  };
  const Array good = filled(4, 0);
  EXPECT_TRUE(refuses({good}, "2 outputs, found 1"));
  EXPECT_TRUE(refuses({good, filled(5, 0)}, "output 'z': expected the shape [4], found [5]"));
  EXPECT_TRUE(
      refuses({{DType::kFp16, {4}, good.data}, good}, "output 'y': expected the type fp32, found fp16"));
  EXPECT_TRUE(refuses({good, good}, "overlaps output 'y'"));
}

}  // namespace
}  // namespace tenon::runtime
