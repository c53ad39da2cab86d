#include <gtest/gtest.h>

#include <thread>

#include "backends/cpu/cpu.h"
#include "backends/cpu/workers.h"
#include "cpu/instruction_sets.h"
#include "reference/interpreter.h"
#include "support/harness.h"
#include "support/net.h"
#include "support/scratch_folder.h"

namespace tenon::backends::cpu {
namespace {

using test::Match;
using test::same;

// A network with each kind of routine, and channel counts that fill no vector.
class CpuDevice : public testing::Test {
 protected:
  CpuDevice() {
    ir::Value x = net.input({1, 3, net.size("height", {40, 23}), 37});
    x = net.silu(net.bias(net.conv(x, 21, same(3))));
    x = net.relu(net.depthwise(x, same(3)));
    x = net.pool(net.conv(net.conv(x, 75, same(3, 2)), 6), ir::PoolKind::kMax, same(3));
    net.output(net.softmax(net.matmul(net.transpose(x, {0, 1, 3, 2}), x), 3));
    net.output(x);
  }

  runtime::Plan build(Precision precision = Precision::kFp32) {
    const ScratchFolder cache;
    const BuildOptions options{
        .precision = precision, .dims = {{"height", {23, 40, 40}}}, .tier = Tier::kPortable, .strict = true};
    return builder::build(net.graph, options, {open_device(1), *create_compiler(), Log(), cache.path(), 1})
        .program->plan();
  }

  test::Net net;
};

TEST_F(CpuDevice, ResultsDoNotDependOnTheNumberOfThreads) {
  const runtime::Plan plan = build();
  const std::vector<ir::Tensor> inputs = net.sample_inputs({40});
  const auto run_on = [&](int threads) {
    return test::run(runtime::Program(plan, open_device(threads)), inputs, {40});
  };
  const std::vector<ir::Tensor> alone = run_on(1);
  for (const int threads : {2, 3, 7}) EXPECT_TRUE(run_on(threads) == alone) << threads << " threads";
}

TEST_F(CpuDevice, OnePlanRunsOnEachInstructionSet) {
  ThreadPool pool(1);
  const std::vector<ir::Tensor> inputs = net.sample_inputs({23});
  const ir::Tensor expected = reference::run(net.graph, inputs, {23}, pool)[1];
  for (const Precision precision : {Precision::kFp32, Precision::kFp16}) {
    const runtime::Plan plan = build(precision);
    on_each_instruction_set([&] {
      const ir::Tensor actual = test::run(runtime::Program(plan, open_device(1)), inputs, {23})[1];
      EXPECT_TRUE(
          test::matches(expected, actual, Match::kOverall, precision == Precision::kFp32 ? 1e-5 : 2e-3));
    });
  }
}

TEST_F(CpuDevice, StreamsShareAProgramAtDifferentShapes) {
  const runtime::Program program(build(), open_device(1));
  std::vector<std::jthread> threads;
  for (const ir::Bindings& bindings : net.runs()) {
    const std::vector<ir::Tensor> inputs = net.sample_inputs(bindings);
    threads.emplace_back([&program, bindings, inputs, expected = test::run(program, inputs, bindings)] {
      for (int round = 0; round < 30; ++round) EXPECT_TRUE(test::run(program, inputs, bindings) == expected);
    });
  }
}

// 2049 is no FP16 number, as an input or as a sum between layers, but a sum may pass through it.
TEST(CpuFp16, RoundsOperandsAndStoredResultsButNotSums) {
  test::Net net;
  const auto constant = [&](ir::Extents shape, const std::vector<float>& values) {
    return net.node(ir::Constant{ir::Tensor::from(DType::kFp32, std::move(shape), values)});
  };
  const ir::Value x = net.input_of(ir::Tensor::from(DType::kFp32, {1, 3}, std::vector<float>{2049, 1, 1}));
  const ir::Value sums = net.matmul(x, constant({3, 3}, {1, 1, 1, 0, 1, 1, 0, 0, 1}));
  net.output(net.matmul(sums, constant({3, 3}, {1, 0, 0, 0, 1, 0, 0, 0, 1})));
  for (const Tier tier : {Tier::kPlain, Tier::kPortable}) {
    const ScratchFolder cache;
    const builder::Built built = builder::build(net.graph, {.precision = Precision::kFp16, .tier = tier},
                                                {open_device(1), *create_compiler(), Log(), cache.path(), 1});
    EXPECT_EQ(test::run(*built.program, net.sample_inputs({}))[0].to_vector<float>(),
              (std::vector<float>{2048, 2048, 2050}));
  }
}

TEST(CpuWorkers, EachItemIsTakenOnce) {
  Workers workers(3);
  for (const int64_t items : {0, 1, 2, 3, 100}) {
    for (const double seconds : {0.0, 5e-6, 1.0}) {
      std::vector<std::atomic<int>> taken(items);
      workers.share(items, seconds, [&](Workers::Share& share) {
        while (const auto item = share.next()) ++taken.at(*item);
      });
      for (const std::atomic<int>& count : taken) EXPECT_EQ(count, 1);
    }
  }
}

}  // namespace
}  // namespace tenon::backends::cpu
