// Each rewrite: where it applies, and where it must not.

#include <gmock/gmock.h>

#include "passes/checks.h"

namespace tenon::test {
namespace {

using ir::Dim;
using ir::ScalarOp;
using ir::Tensor;
using ir::Value;
using testing::Contains;
using testing::ElementsAre;

constexpr double kRounding = 1e-5;

class Rules : public testing::Test, public Net {
 protected:
  std::string ops_for(Value result, double tolerance = 0) {
    output(result);
    simplified_ = simplify_and_check(*this, tolerance);
    return simplified_.ops;
  }

  Value indices(ir::Extents shape, const std::vector<int64_t>& values) {
    return node(ir::Constant{Tensor::from(DType::kInt64, std::move(shape), values)});
  }

  Value batch_norm(Value x, int axis) {
    const Value deviation = apply(ScalarOp::kExp, {along(x, axis)});
    return bias(
        mul(along(x, axis), apply(ScalarOp::kDiv, {apply(ScalarOp::kSub, {x, along(x, axis)}), deviation})),
        axis);
  }

  Simplified simplified_;
};

TEST_F(Rules, IdentitiesVanish) {
  const Dim n = size("n", {3, 1});
  Value x = input({n, 1, 4});
  x = slice(transpose(reshape(cast(x, DType::kFp32), {n, 1, 4}), {0, 1, 2}), 0, 0, n);
  x = reduce(pad(concat({node(ir::Broadcast{shape(x)}, {x})}, 1), {0, 0, 0}, {0, 0, 0}),
             ir::ReduceKind::kMean, {1});
  EXPECT_EQ(ops_for(x), "");
}

TEST_F(Rules, OpsThatOnlyKeepTheTypeStay) {
  const Value x = transpose(slice(input({3, 3}), 0, 2, 3, -1), {1, 0});
  EXPECT_EQ(ops_for(cast(cast(pad(x, {1, 0}, {-1, 0}), DType::kFp16), DType::kFp32)),
            "slice transpose pad cast cast");
}

TEST_F(Rules, ConstantsFold) {
  const Value folded = relu(matmul(transpose(weights({3, 2}), {1, 0}), weights({3, 4})));
  EXPECT_EQ(ops_for(add(input({2, 4}), folded)), "add");
  EXPECT_EQ(simplified_.graph.nodes().size(), 2);
}

TEST_F(Rules, LargeAndDynamicBroadcastsAreNotExpanded) {
  const Dim n = size("n", {2, 5});
  input({n});
  output(node(ir::Broadcast{{300, 300}}, {weights({1, 300})}));
  output(node(ir::Broadcast{{n}}, {weights({1})}));
  EXPECT_EQ(ops_for(slice(weights({9}), 0, n, 2)), "broadcast broadcast slice");
}

TEST_F(Rules, LargePaddedWeightsFold) {
  EXPECT_EQ(ops_for(matmul(input({1, 300}), pad(weights({300, 300}), {0, 0}, {0, 100}))), "matmul");
}

TEST_F(Rules, ShapeChainsBecomeSizes) {
  const Dim n = size("n", {2, 7});
  input({n, 6});
  const Value sizes = node(ir::Sizes{{2}, {n, 6}});
  const Value first = reshape(gather(sizes, indices({}, {0}), 0), {1});
  output(gather(sizes, indices({}, {1}), 0));
  EXPECT_EQ(ops_for(concat({mul(first, first), apply(ScalarOp::kDiv, {sizes, indices({1}, {2})})}, 0)),
            "sizes");
}

TEST_F(Rules, MovementsOfOneKindMerge) {
  const Dim n = size("n", {4, 9});
  Value x = transpose(transpose(input({n, 2, 12}), {1, 2, 0}), {1, 0, 2});
  x = slice(slice(slice(x, 0, 11, 6, -2), 0, 1, 2, 3), 2, 1, n - 2);
  EXPECT_EQ(ops_for(reshape(reshape(x, {4, n - 2}), {4 * n - 8})), "transpose slice reshape");
}

TEST_F(Rules, ConcatsMergeOnOneAxisAndDropEmptyParts) {
  const Value a = input({2, 3});
  const Value across = concat({a, input({2, 0}), a}, 1);
  EXPECT_EQ(ops_for(concat({concat({input({2, 1}), across}, 1), input({1, 7})}, 0)), "concat concat");
  EXPECT_EQ(simplified_.graph.nodes()[0].inputs.size(), 3);
}

TEST_F(Rules, ABroadcastStaysOnlyWhereItSetsTheShape) {
  const auto stretched = [&] { return node(ir::Broadcast{{4, 3}}, {input({1, 3})}); };
  output(add(stretched(), input({4, 1})));
  EXPECT_EQ(ops_for(mul(stretched(), input({1, 1}))), "add mul broadcast");
}

TEST_F(Rules, OnlyEvenlySpacedIndicesBecomeASlice) {
  const Value x = input({2, 7});
  output(gather(x, indices({3}, {-1, 3, 0}), 1));
  output(gather(x, indices({}, {-2}), 0));
  output(gather(x, indices({3}, {0, 1, 3}), 1));
  EXPECT_EQ(ops_for(gather(x, indices({2}, {1, 1}), 1)), "slice slice reshape gather gather");
}

TEST_F(Rules, AChannelShuffleBecomesTwoSlices) {
  const Dim n = size("n", {1, 3});
  const Value halves =
      reshape(transpose(reshape(input({n, 8, 3, 5}), {4 * n, 2, 15}), {1, 0, 2}), {2, n, 4, 3, 5});
  output(gather(halves, indices({}, {0}), 0));
  EXPECT_EQ(ops_for(gather(halves, indices({}, {1}), 0)), "slice slice");
}

TEST_F(Rules, ZeroPaddingJoinsAConvAndAnAverage) {
  const Value padded = pad(input({1, 2, size("h", {5, 8}), 6}), {0, 0, 1, 0}, {0, 0, 2, 1});
  output(conv(padded, 3, same(3, 2)));
  output(pool(padded, ir::PoolKind::kAverageWithPadding, same(3)));
  EXPECT_EQ(ops_for(pool(padded, ir::PoolKind::kAverage, {.kernel = {3}, .strides = {2}, .rounds_up = true})),
            "conv pool pool");
}

TEST_F(Rules, OtherPaddingStays) {
  const Value x = input({1, 2, 6});
  output(conv(pad(x, {0, 0, 1}, {0, 0, 1}, 0.5), 3));
  output(conv(pad(x, {0, 1, 1}, {0, 0, 1}), 3));
  output(conv(pad(x, {0, 0, -1}, {0, 0, 1}), 3));
  const Value zeros = pad(x, {0, 0, 1}, {0, 0, 1});
  output(pool(zeros, ir::PoolKind::kMax, {.kernel = {2}}));
  EXPECT_EQ(ops_for(pool(zeros, ir::PoolKind::kAverage, same(3))),
            "pad conv pad conv pad conv pad pool pool");
}

TEST_F(Rules, BatchNormJoinsTheWeightsAndLeavesOneBias) {
  const Dim n = size("n", {1, 2});
  output(batch_norm(bias(conv(input({n, 4, 5, 5}), 6, same(3), 2)), 1));
  output(mul(conv(input({n, 3, 4}), 4), scalar(3)));
  EXPECT_EQ(ops_for(batch_norm(batch_norm(linear(input({n, 3, 3}), 3), 2), 2), kRounding),
            "conv add conv matmul add");
}

TEST_F(Rules, ArithmeticThatIsNotPerChannelStays) {
  const auto layer = [&] { return conv(input({1, 3, 3}), 3); };
  const Value a = layer();
  output(mul(a, along(a, 2)));
  output(mul(bias(layer(), 2), scalar(2)));
  output(apply(ScalarOp::kDiv, {scalar(2), layer()}));
  EXPECT_EQ(ops_for(mul(conv(input({1, 3, 3}), 1), weights({1, 4, 1}))),
            "conv mul conv add mul conv div conv mul");
}

TEST_F(Rules, ASharedNarrowOrOverflowingLayerIsNotScaled) {
  output(mul(output(conv(input({1, 2, 3}), 2)), scalar(2)));
  output(mul(conv(input({1, 2, 3}, DType::kFp16), 2), scalar(0.3, DType::kFp16)));
  EXPECT_EQ(ops_for(apply(ScalarOp::kDiv, {conv(input({1, 2, 3}), 2), scalar(0)})),
            "conv mul conv mul conv div");
}

TEST_F(Rules, AFoldedLayerKeepsItsSources) {
  const Value product = conv(input({1, 2, 3}), 2);
  ops_for(mul(product, along(product, 1)), kRounding);
  EXPECT_EQ(simplified_.graph.describe(simplified_.graph.nodes().back().sources), "'conv_1' + 'mul_3'");
  EXPECT_THAT(simplified_.rewrites, ElementsAre("fold_channel_arithmetic"));
}

TEST_F(Rules, EqualExpressionsMergeAndDeadOnesGo) {
  const Value x = input({4});
  softmax(x, 0);
  output(add(relu(x), relu(x)));
  EXPECT_EQ(ops_for(apply(ScalarOp::kMax, {x, scalar(1)})), "max add max");
  EXPECT_THAT(simplified_.rewrites, Contains("merge_common_subexpression"));
  EXPECT_EQ(simplified_.graph.nodes()[1].sources.size(), 2);
}

TEST_F(Rules, LargeWeightsMergeByTheirContents) {
  const Value x = input({1, 40});
  const auto product = [&](float last) {
    std::vector<float> values(40 * 40, 0.5F);
    values.back() = last;
    return matmul(x, node(ir::Constant{Tensor::from(DType::kFp32, {40, 40}, values)}));
  };
  const Value first = product(1), second = product(2);
  EXPECT_EQ(ops_for(add(add(first, second), product(2))), "matmul matmul add add");
}

}  // namespace
}  // namespace tenon::test
