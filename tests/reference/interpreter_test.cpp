// The meaning of each op, on examples small enough to work out on paper.

#include "reference/interpreter.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "support/failures.h"

namespace tenon::reference {
namespace {

using ir::Extents;
using ir::ReduceKind;
using ir::ScalarOp;
using ir::Tensor;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::IsNan;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Tensor reals(Extents shape, const std::vector<double>& values, DType dtype = DType::kFp32) {
  return Tensor::from(dtype, std::move(shape), values);
}

Tensor integers(Extents shape, const std::vector<int64_t>& values, DType dtype = DType::kInt64) {
  return Tensor::from(dtype, std::move(shape), values);
}

Tensor result_of(const ir::Op& op, const std::vector<Tensor>& operands, const ir::Bindings& bindings = {}) {
  ThreadPool pool(2);
  return evaluate(op, operands, bindings, pool).front();
}

std::vector<double> values_of(const ir::Op& op, const std::vector<Tensor>& operands) {
  return result_of(op, operands).to_vector<double>();
}

Tensor matrix() { return reals({2, 3}, {1, 2, 3, 4, 5, 6}); }

ir::Window line(int64_t kernel, int64_t stride, int64_t dilation, int64_t before, int64_t after,
                int64_t output) {
  return {{kernel}, {stride}, {dilation}, {before}, {after}, {output}};
}

TEST(Interpreter, SizesAndIotaFollowTheBindings) {
  const ir::Dim n = ir::Dim::symbol(0);
  EXPECT_EQ(result_of(ir::Sizes{{2}, {n * 2, floor_div(n, 2)}}, {}, {5}), integers({2}, {10, 2}));
  EXPECT_EQ(result_of(ir::Iota{n}, {}, {3}), integers({3}, {0, 1, 2}));
  EXPECT_EQ(result_of(ir::Iota{n}, {}, {0}), integers({0}, {}));
}

TEST(Interpreter, ElementwiseBroadcastsEveryOperand) {
  EXPECT_EQ(result_of(ir::Elementwise{ScalarOp::kSub}, {reals({2, 1}, {10, 20}), reals({1, 3}, {1, 2, 3})}),
            reals({2, 3}, {9, 8, 7, 19, 18, 17}));
  EXPECT_EQ(result_of(ir::Elementwise{ScalarOp::kSelect},
                      {integers({1, 3}, {1, 0, 1}, DType::kBool), matrix(), reals({1, 1}, {-1})}),
            reals({2, 3}, {1, -1, 3, 4, -1, 6}));
}

TEST(Interpreter, IntegersAreExactAndWrap) {
  constexpr int64_t kLarge = (int64_t{1} << 62) + 1;
  EXPECT_EQ(result_of(ir::Elementwise{ScalarOp::kAdd}, {integers({1}, {kLarge}), integers({1}, {2})}),
            integers({1}, {kLarge + 2}));
  const Tensor bytes = integers({2}, {100, -128}, DType::kInt8);
  EXPECT_THAT(values_of(ir::Elementwise{ScalarOp::kAdd}, {bytes, bytes}), ElementsAre(-56, 0));
  const std::vector<Tensor> division{integers({3}, {-7, 7, 7}), integers({3}, {2, -2, 0})};
  EXPECT_THAT(values_of(ir::Elementwise{ScalarOp::kDiv}, division), ElementsAre(-3, -3, 0));
  EXPECT_THAT(values_of(ir::Elementwise{ScalarOp::kRem}, division), ElementsAre(-1, 1, 0));
  EXPECT_THAT(values_of(ir::Elementwise{ScalarOp::kLess},
                        {integers({1}, {1}, DType::kUint64), integers({1}, {-1}, DType::kUint64)}),
              ElementsAre(1));
}

TEST(Interpreter, CastsTruncateAndRoundToEven) {
  EXPECT_THAT(values_of(ir::Cast{DType::kInt32}, {reals({3}, {-1.9, 1.9, NAN})}), ElementsAre(-1, 1, 0));
  EXPECT_THAT(values_of(ir::Cast{DType::kBool}, {reals({3}, {0.1, -0.0, NAN})}), ElementsAre(1, 0, 1));
  EXPECT_THAT(values_of(ir::Cast{DType::kFp16}, {reals({3}, {2049, 2051, 7e4})}),
              ElementsAre(2048, 2052, kInfinity));
}

TEST(Interpreter, MovesElements) {
  EXPECT_EQ(result_of(ir::Reshape{{3, 2}}, {matrix()}), reals({3, 2}, {1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(result_of(ir::Transpose{{2, 0, 1}}, {matrix().reshaped({1, 2, 3})}),
            reals({3, 1, 2}, {1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(result_of(ir::Broadcast{{2, 2}}, {reals({2, 1}, {1, 2})}), reals({2, 2}, {1, 1, 2, 2}));
  EXPECT_EQ(result_of(ir::Slice{{1, 0}, {-1, 2}, {2, 2}}, {matrix()}), reals({2, 2}, {4, 6, 1, 3}));
  EXPECT_EQ(result_of(ir::Concat{1}, {reals({2, 1}, {7, 8}), reals({2, 0}, {}), matrix()}),
            reals({2, 4}, {7, 1, 2, 3, 8, 4, 5, 6}));
}

TEST(Interpreter, PadFillsAndCrops) {
  EXPECT_EQ(result_of(ir::Pad{{1, -1}, {-1, 1}}, {matrix(), reals({}, {9})}),
            reals({2, 3}, {9, 9, 9, 2, 3, 9}));
  EXPECT_EQ(result_of(ir::Pad{{0, -4}, {0, 2}}, {matrix(), reals({}, {9})}), reals({2, 1}, {9, 9}));
}

TEST(Interpreter, GatherCountsFromTheEndAndChecksItsIndices) {
  EXPECT_EQ(result_of(ir::Gather{1}, {matrix(), integers({2, 1}, {-1, 0})}), reals({2, 2, 1}, {3, 1, 6, 4}));
  for (const int64_t index : {3, -4}) {
    EXPECT_TRUE(is_refused(
        [&] {
          result_of(ir::Gather{1}, {matrix(), integers({}, {index})});
        },
        {"out of range"}));
  }
}

TEST(Interpreter, Reduces) {
  EXPECT_EQ(result_of(ir::Reduce{ReduceKind::kSum, {0}}, {matrix()}), reals({1, 3}, {5, 7, 9}));
  EXPECT_EQ(result_of(ir::Reduce{ReduceKind::kMean, {1}}, {matrix()}), reals({2, 1}, {2, 5}));
  EXPECT_EQ(result_of(ir::Reduce{ReduceKind::kProduct, {0, 1}}, {matrix()}), reals({1, 1}, {720}));
  EXPECT_THAT(values_of(ir::Reduce{ReduceKind::kMin, {1}}, {reals({2, 2}, {NAN, 1, 3, 2})}),
              ElementsAre(IsNan(), 2));
}

TEST(Interpreter, ReducesNothingToTheIdentity) {
  const Tensor none = reals({0}, {});
  EXPECT_THAT(values_of(ir::Reduce{ReduceKind::kSum, {0}}, {none}), ElementsAre(0));
  EXPECT_THAT(values_of(ir::Reduce{ReduceKind::kProduct, {0}}, {none}), ElementsAre(1));
  EXPECT_THAT(values_of(ir::Reduce{ReduceKind::kMax, {0}}, {none}), ElementsAre(-kInfinity));
  EXPECT_THAT(values_of(ir::Reduce{ReduceKind::kMax, {0}}, {none.cast(DType::kInt8)}), ElementsAre(-128));
  EXPECT_THAT(values_of(ir::Reduce{ReduceKind::kMin, {0}}, {none.cast(DType::kUint16)}), ElementsAre(65535));
}

TEST(Interpreter, RoundsASumOnlyOnce) {
  EXPECT_THAT(values_of(ir::Reduce{ReduceKind::kSum, {0}}, {reals({3}, {1e8, 1, -1e8})}), ElementsAre(1));
  EXPECT_THAT(values_of(ir::MatMul{},
                        {reals({1, 3}, {2048, 1, 1}, DType::kFp16), reals({3, 1}, {1, 1, 1}, DType::kFp16)}),
              ElementsAre(2050));
}

TEST(Interpreter, SoftmaxDoesNotOverflow) {
  const Tensor x = reals({2, 2}, {1000, 0, 1000, -kInfinity});
  EXPECT_THAT(values_of(ir::Softmax{0}, {x}), ElementsAre(0.5, 1, 0.5, 0));
  EXPECT_THAT(values_of(ir::Softmax{1, true}, {x}), ElementsAre(0, -1000, 0, -kInfinity));
  EXPECT_THAT(values_of(ir::Softmax{0}, {reals({2}, {0, std::log(3)})}),
              ElementsAre(DoubleNear(0.25, 1e-7), DoubleNear(0.75, 1e-7)));
}

TEST(Interpreter, MultipliesMatrices) {
  EXPECT_EQ(result_of(ir::MatMul{}, {matrix().reshaped({2, 1, 3}), matrix().reshaped({3, 2})}),
            reals({2, 1, 2}, {22, 28, 49, 64}));
  EXPECT_EQ(result_of(ir::MatMul{}, {matrix().reshaped({2, 1, 3}), matrix().reshaped({2, 3, 1})}),
            reals({2, 1, 1}, {14, 77}));
  EXPECT_EQ(result_of(ir::MatMul{}, {integers({1, 2}, {-3, 4}), integers({2, 1}, {5, -6})}),
            integers({1, 1}, {-39}));
  EXPECT_EQ(result_of(ir::MatMul{}, {reals({1, 0}, {}), reals({0, 2}, {})}), reals({1, 2}, {0, 0}));
}

TEST(Interpreter, Convolves) {
  // Taps at -1 and 1, then 1 and 3, then 3 and 5.
  EXPECT_THAT(values_of(ir::Conv{line(2, 2, 2, 1, 1, 3)},
                        {reals({1, 1, 5}, {1, 2, 3, 4, 5}), reals({1, 1, 2}, {10, 1})}),
              ElementsAre(2, 24, 40));
  const Tensor channels = matrix().reshaped({1, 2, 3});
  const Tensor weights = reals({2, 1, 2}, {1, 10, 100, 1000});
  EXPECT_THAT(values_of(ir::Conv{line(2, 1, 1, 0, 0, 2), 2}, {channels, weights}),
              ElementsAre(21, 32, 5400, 6500));
  EXPECT_THAT(values_of(ir::Conv{line(2, 1, 1, 0, 0, 2)}, {channels, weights.reshaped({1, 2, 2})}),
              ElementsAre(5421, 6532));
  const ir::Window square{{2, 2}, {1, 1}, {1, 1}, {0, 0}, {0, 0}, {1, 2}};
  EXPECT_THAT(values_of(ir::Conv{square}, {matrix().reshaped({1, 1, 2, 3}), weights.reshaped({1, 1, 2, 2})}),
              ElementsAre(5421, 6532));
}

TEST(Interpreter, PoolsCountPaddingByTheirKindAndNeverTheOverhang) {
  // The windows are (pad, -3, -6), (-6, -9, -12) and (-12, pad, overhang).
  const ir::Window window = line(3, 2, 1, 1, 1, 3);
  const Tensor x = reals({1, 1, 4}, {-3, -6, -9, -12});
  EXPECT_THAT(values_of(ir::Pool{ir::PoolKind::kMax, window}, {x}), ElementsAre(-3, -6, -12));
  EXPECT_THAT(values_of(ir::Pool{ir::PoolKind::kAverage, window}, {x}), ElementsAre(-4.5, -9, -12));
  EXPECT_THAT(values_of(ir::Pool{ir::PoolKind::kAverageWithPadding, window}, {x}), ElementsAre(-3, -9, -6));
}

TEST(Interpreter, RunsAGraphAndNamesWhatIsWrong) {
  ir::Graph graph;
  graph.layers = {{"pick"}};
  const ir::Dim n = graph.add_symbol("n");
  graph.require({ir::Guard::Relation::kAtMost, n, 2, "it needs few"});
  const ir::Value indices = graph.add_input("indices", {DType::kInt64, {n}});
  const ir::Value picked = graph.add(ir::Gather{0}, {graph.add_constant(reals({2}, {5, 7})), indices}, {0});
  graph.add_output("picked", picked);
  graph.add_output("squares", graph.add(ir::Elementwise{ScalarOp::kMul}, {picked, picked}));

  ThreadPool pool(1);
  const auto run_on = [&](const Tensor& input) { return run(graph, {&input, 1}, {input.size()}, pool); };
  EXPECT_THAT(run_on(integers({2}, {1, 0})), ElementsAre(reals({2}, {7, 5}), reals({2}, {49, 25})));
  EXPECT_TRUE(is_refused([&] { run_on(integers({1}, {2})); }, {"node 'pick'", "index 2"}));
  EXPECT_TRUE(is_refused([&] { run_on(integers({3}, {0, 0, 0})); }, {"it needs few", "3 is more than 2"}));
  EXPECT_TRUE(is_refused([&] { run_on(reals({1}, {0})); }, {"'indices' must be int64[1], but is fp32[1]"}));
}

}  // namespace
}  // namespace tenon::reference
