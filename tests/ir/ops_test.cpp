#include "ir/graph.h"
#include "support/failures.h"

namespace tenon::ir {
namespace {

using Types = std::vector<TensorType>;

const Dim n = Dim::symbol(0);
const Window kThreeByThree{{3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}, {4, 4}};

TensorType fp32(Shape shape) { return {DType::kFp32, std::move(shape)}; }
TensorType int64(Shape shape) { return {DType::kInt64, std::move(shape)}; }
TensorType bools(Shape shape) { return {DType::kBool, std::move(shape)}; }

std::string type_of(const Op& op, const Types& operands) {
  return infer_types(op, operands).at(0).to_string();
}

testing::AssertionResult needs(const Op& op, const Types& operands, std::string_view rule) {
  return is_refused([&] { infer_types(op, operands); }, {op_name(op), rule});
}

TEST(TypeRules, Sources) {
  EXPECT_EQ(type_of(Constant{Tensor::from<float>(DType::kFp16, {1, 2}, {1, 2})}, {}), "fp16[1, 2]");
  EXPECT_EQ(type_of(Sizes{{2}, {n, 3}}, {}), "int64[2]");
  EXPECT_EQ(type_of(Iota{n}, {}), "int64[s0]");
  EXPECT_TRUE(needs(Sizes{{3}, {n}}, {}, "one value for each element"));
  EXPECT_TRUE(needs(Iota{-1}, {}, "no negative size"));
}

TEST(TypeRules, Elementwise) {
  const Elementwise add{ScalarOp::kAdd}, select{ScalarOp::kSelect};
  EXPECT_EQ(type_of(add, {fp32({n, 1}), fp32({1, 0})}), "fp32[s0, 0]");
  EXPECT_EQ(type_of(Elementwise{ScalarOp::kLess}, {int64({2}), int64({2})}), "bool[2]");
  EXPECT_EQ(type_of(select, {bools({n}), int64({1}), int64({1})}), "int64[s0]");
  EXPECT_EQ(type_of(Cast{DType::kUint8}, {fp32({n})}), "uint8[s0]");
  EXPECT_TRUE(needs(add, {fp32({2})}, "2 operands"));
  EXPECT_TRUE(needs(add, {fp32({2}), fp32({})}, "one rank"));
  EXPECT_TRUE(needs(add, {fp32({2}), fp32({n})}, "equal or 1, but was given (fp32[2], fp32[s0])"));
  EXPECT_TRUE(needs(add, {fp32({2}), int64({2})}, "one type"));
  EXPECT_TRUE(needs(Elementwise{ScalarOp::kExp}, {int64({2})}, "that exp is defined on"));
  EXPECT_TRUE(needs(select, {fp32({2}), fp32({2}), fp32({2})}, "a bool condition"));
}

TEST(TypeRules, Movement) {
  const TensorType x = fp32({n, 1, 6});
  EXPECT_EQ(type_of(Reshape{{3, n, 2}}, {x}), "fp32[3, s0, 2]");
  EXPECT_EQ(type_of(Transpose{{2, 0, 1}}, {x}), "fp32[6, s0, 1]");
  EXPECT_EQ(type_of(Broadcast{{n, 4, 6}}, {x}), "fp32[s0, 4, 6]");
  EXPECT_EQ(type_of(Slice{{0, 0, 5}, {1, 1, -2}, {n, 1, 3}}, {x}), "fp32[s0, 1, 3]");
  EXPECT_EQ(type_of(Concat{1}, {x, x, fp32({n, 0, 6})}), "fp32[s0, 2, 6]");
  EXPECT_EQ(type_of(Pad{{0, 2, -1}, {0, 1, -2}}, {x, fp32({})}), "fp32[s0, 4, 3]");
  EXPECT_EQ(type_of(Gather{1}, {x, int64({4, 5})}), "fp32[s0, 4, 5, 6]");
  EXPECT_TRUE(needs(Reshape{{5}}, {fp32({2, 3})}, "as many elements"));
  EXPECT_TRUE(needs(Transpose{{0, 0, 1}}, {x}, "a permutation"));
  EXPECT_TRUE(needs(Broadcast{{n, 1, 12}}, {x}, "sizes of 1"));
  EXPECT_TRUE(needs(Slice{{0, 0, 5}, {1, 1, -2}, {n, 1, 4}}, {x}, "inside its operand"));
  EXPECT_TRUE(needs(Concat{1}, {x, fp32({n, 1, 5})}, "equal sizes on its other axes"));
  EXPECT_TRUE(needs(Concat{3}, {x}, "an axis 3"));
  EXPECT_TRUE(needs(Pad{{0, 0, -7}, {0, 0, 0}}, {x, fp32({})}, "no negative size"));
  EXPECT_TRUE(needs(Gather{0}, {x, fp32({1})}, "int32 or int64 indices"));
}

TEST(TypeRules, Reductions) {
  EXPECT_EQ(type_of(Reduce{ReduceKind::kMean, {0, 2}}, {fp32({n, 2, 3})}), "fp32[1, 2, 1]");
  EXPECT_EQ(type_of(Softmax{1}, {fp32({n, 2})}), "fp32[s0, 2]");
  EXPECT_TRUE(needs(Reduce{ReduceKind::kSum, {1, 1}}, {fp32({2, 2})}, "ascending axes"));
  EXPECT_TRUE(needs(Reduce{ReduceKind::kSum, {-1}}, {fp32({2})}, "an axis -1"));
  EXPECT_TRUE(needs(Softmax{0}, {int64({2})}, "floats"));
}

TEST(TypeRules, Windows) {
  const Types operands{fp32({n, 6, 8, 8}), fp32({4, 3, 3, 3})};
  EXPECT_EQ(type_of(Conv{kThreeByThree, 2}, operands), "fp32[s0, 4, 4, 4]");
  EXPECT_TRUE(multiply_adds(Conv{kThreeByThree, 2}, operands) == n * 64 * 27);
  EXPECT_EQ(type_of(Pool{PoolKind::kMax, kThreeByThree}, {int64({n, 6, 8, 8})}), "int64[s0, 6, 4, 4]");
  EXPECT_TRUE(needs(Conv{kThreeByThree, 1}, operands, "3 input channels"));
  EXPECT_TRUE(needs(Conv{kThreeByThree, 3}, operands, "divide into its groups"));
  EXPECT_TRUE(needs(Conv{kThreeByThree, 0}, operands, "divide into its groups"));
  EXPECT_TRUE(needs(Conv{kThreeByThree}, {operands[0], fp32({4, 6, 1, 1})}, "a kernel of [3, 3]"));
  EXPECT_TRUE(
      needs(Pool{PoolKind::kAverage, kThreeByThree}, {int64({n, 6, 8, 8})}, "a type that it can pool"));
  EXPECT_TRUE(needs(Pool{PoolKind::kMax, kThreeByThree}, {fp32({n, 6, 8})}, "for each spatial axis"));
  EXPECT_TRUE(needs(Pool{PoolKind::kMax, {{1}, {0}, {1}, {0}, {0}, {8}}}, {fp32({n, 6, 8})}, "positive"));
}

TEST(TypeRules, MatMul) {
  EXPECT_EQ(type_of(MatMul{}, {fp32({n, 2, 3}), fp32({3, 4})}), "fp32[s0, 2, 4]");
  EXPECT_TRUE(multiply_adds(MatMul{}, Types{fp32({n, 2, 3}), fp32({n, 3, 4})}) == n * 24);
  EXPECT_TRUE(needs(MatMul{}, {fp32({n, 2, 3}), fp32({1, 3, 4})}, "equal batch sizes"));
  EXPECT_TRUE(needs(MatMul{}, {fp32({2, 3}), fp32({4, 3})}, "as many columns"));
  EXPECT_TRUE(needs(MatMul{}, {fp32({3}), fp32({3, 4})}, "matrices"));
}

TEST(Ops, SymbolsAreBoundInNestedMembers) {
  const Op bound = with_symbols(Pool{PoolKind::kMax, {{1}, {1}, {1}, {0}, {0}, {n + 1}}}, Shape{7});
  EXPECT_TRUE(std::get<Pool>(bound).window.output == Shape{8});
}

TEST(Graph, KeepsOnlyGuardsThatSaySomethingNew) {
  Graph graph;
  graph.require({Guard::Relation::kAtMost, n, n + 1, "always"});
  graph.require({Guard::Relation::kEqual, n, 4, "first"});
  graph.require({Guard::Relation::kEqual, n, 4, "again"});
  ASSERT_EQ(graph.guards().size(), 1);
  EXPECT_TRUE(is_refused([&] { graph.guards()[0].check({5}); }, {"first, but 5 is not 4"}));
  EXPECT_TRUE(is_refused(
      [&] {
        graph.require({Guard::Relation::kAtMost, 3, 2, "never"});
      },
      {"3 is more than 2"}));
}

TEST(Graph, VerifiesTheWhole) {
  Graph graph;
  const auto is_refused_for = [&](std::string_view reason) {
    return is_refused([&] { verify(graph); }, {reason});
  };
  const Dim batch = graph.add_symbol("batch");
  graph.require({Guard::Relation::kAtMost, batch, 8, "it needs a small batch"});
  EXPECT_TRUE(is_refused_for("no input gives the size 'batch'"));
  const Value x = graph.add_input("x", fp32({batch}));
  EXPECT_TRUE(is_refused_for("no output"));
  graph.add_output("y", graph.add(Elementwise{ScalarOp::kNeg}, {x}, {0}));
  EXPECT_TRUE(is_refused_for("layers that the graph does not have"));
  graph.layers.push_back({"negate", "Neg"});
  verify(graph);
  EXPECT_EQ(print(graph),
            "%0: fp32[s0] = input 'x'\n%1: fp32[s0] = elementwise(%0) op=neg\noutput 'y' = %1\n");
  graph.add_input("x", fp32({}));
  EXPECT_TRUE(is_refused_for("two inputs are named 'x'"));
}

TEST(Tensor, ChecksItsSizeAndRealignsItsBytes) {
  const Bytes bytes = Tensor::from<int64_t>(DType::kUint8, {5}, {9, 1, 1, 0, 0}).bytes();
  const Tensor shifted(DType::kInt32, {}, bytes.slice(1, 4));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(shifted.bytes().data()) % 4, 0);
  EXPECT_EQ(shifted.to_vector<int64_t>(), std::vector<int64_t>{257});
  EXPECT_TRUE(
      is_refused([&] { Tensor(DType::kInt32, {1}, bytes); }, {"5 bytes do not make a tensor of int32[1]"}));
  EXPECT_TRUE(is_refused([&] { Tensor(DType::kUint8, {-1, -5}, bytes); }, {"do not make a tensor"}));
}

TEST(Tensor, CastsTruncateAndWrap) {
  const Tensor floats = Tensor::from<float>(DType::kFp32, {4}, {-1.9, 257.5, NAN, 0});
  EXPECT_EQ(floats.cast(DType::kInt8).to_vector<int64_t>(), (Extents{-1, 1, 0, 0}));
  EXPECT_EQ(floats.cast(DType::kBool).to_vector<int64_t>(), (Extents{1, 1, 1, 0}));
}

}  // namespace
}  // namespace tenon::ir
