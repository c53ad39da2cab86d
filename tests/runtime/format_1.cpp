#include "runtime/format_1.h"

#include "base/format.h"

namespace tenon::runtime {
namespace {

using namespace ir;

void add_scalar_ops(Graph& graph, Value x, const Dim& n) {
  const Value a = graph.add(Reshape{{n}}, {graph.add(Slice{{0, 1, 2, 0}, {1, 1, 1, 1}, {n, 1, 1, 1}}, {x})});
  const Value b = graph.add(Slice{{n - 1}, {-1}, {n}}, {a});
  const Value less = graph.add(Elementwise{ScalarOp::kLess}, {a, b});
  const Value equal = graph.add(Elementwise{ScalarOp::kEqual}, {a, b});
  std::vector<Value> results;
  for (const char* name :
       {"neg",  "abs", "floor",   "ceil", "round", "sqrt", "exp",           "log",   "sin", "cos",
        "tanh", "erf", "sigmoid", "not",  "add",   "sub",  "mul",           "div",   "rem", "pow",
        "min",  "max", "and",     "or",   "equal", "less", "less_or_equal", "select"}) {
    const ScalarOp op = scalar_op_named(name).value();
    std::vector<Value> operands = accepts(op, DType::kFp32) ? std::vector{a, b} : std::vector{less, equal};
    if (op == ScalarOp::kSelect) operands.insert(operands.begin(), less);
    operands.resize(arity(op));
    const Value result = graph.add(Elementwise{op}, operands);
    results.push_back(graph.type(result).dtype == DType::kFp32 ? result
                                                               : graph.add(Cast{DType::kFp32}, {result}));
  }
  graph.add_output("scalar ops", graph.add(Concat{0}, results));
}

void add_windows(Graph& graph, Value x) {
  const Value weights =
      graph.add(Constant{Tensor::from<float>(DType::kFp32, {2, 1, 2, 1}, {1, -2, 0.5, 3}), "conv.weight"});
  const Window dilated{{2, 1}, {1, 2}, {2, 1}, {1, 0}, {0, 0}, {2, 2}};
  std::vector results{graph.add(Conv{dilated, 2}, {x, weights}, {0})};
  for (const PoolKind kind : {PoolKind::kMax, PoolKind::kAverage, PoolKind::kAverageWithPadding}) {
    results.push_back(graph.add(Pool{kind, {{2, 2}, {2, 2}, {1, 1}, {0, 1}, {1, 0}, {2, 2}}}, {x}));
  }
  graph.add_output("windows", graph.add(Concat{1}, results));
}

void add_rows(Graph& graph, Value x, const Dim& n) {
  const Value indices = graph.add_constant(Tensor::from<int64_t>(DType::kInt32, {2}, {-1, 4}));
  const Value pairs = graph.add(Gather{1}, {graph.add(Reshape{{n, 18}}, {x}), indices});
  const Value matrix = graph.add_constant(Tensor::from<float>(DType::kFp32, {2, 2}, {1, 2, -3, 0.25}));
  std::vector results{graph.add(MatMul{}, {pairs, graph.add(Transpose{{1, 0}}, {matrix})}, {1}),
                      graph.add(Softmax{1, false}, {pairs}), graph.add(Softmax{1, true}, {pairs})};
  for (const ReduceKind kind :
       {ReduceKind::kSum, ReduceKind::kMean, ReduceKind::kProduct, ReduceKind::kMin, ReduceKind::kMax}) {
    results.push_back(graph.add(Reduce{kind, {1}}, {pairs}));
  }
  const Value fill = graph.add_constant(Tensor::from<float>(DType::kFp32, {}, {7}));
  graph.add_output("rows", graph.add(Pad{{0, 1}, {0, 0}}, {graph.add(Concat{1}, results), fill}));
}

void add_integers(Graph& graph, const Dim& n) {
  std::vector results{graph.add(Sizes{{4}, {n * n * 3 - 1, floor_div(n + 5, 2), min(n, 2), max(n, 4)}}),
                      graph.add(Iota{n})};
  for (int type = 0; type <= static_cast<int>(DType::kBool); ++type) {
    const Value constant =
        graph.add_constant(Tensor::from<int64_t>(static_cast<DType>(type), {1}, {100 + type}));
    results.push_back(graph.add(Cast{DType::kInt64}, {constant}));
  }
  results.push_back(graph.add(Broadcast{{n}}, {results.back()}));
  graph.add_output("integers é", graph.add(Concat{0}, results));
}

}  // namespace

Graph format_1_graph() {
  Graph graph;
  const Dim n = graph.add_symbol("n");
  graph.layers = {{"conv", "Conv", {n, 2, 2, 2}, 4, n * 16}, {"dense", "MatMul", {n, 2}, 4, n * 4}};
  graph.require({Guard::Relation::kAtMost, 1, n, "the model needs a sample"});
  graph.require({Guard::Relation::kEqual, mod(n, 2), 1, "the model needs an odd batch"});
  const Value x = graph.add_input("x", {DType::kFp32, {n, 2, 3, 3}});
  add_scalar_ops(graph, x, n);
  add_windows(graph, x);
  add_rows(graph, x, n);
  add_integers(graph, n);
  return graph;
}

BuildOptions format_1_options() {
  return {.precision = Precision::kFp32,
          .io_types = {{"x", DType::kFp32}},
          .shapes = {{"x", {{1, 2, 3, 3}, {3, 2, 3, 3}, {9, 2, 3, 3}}}},
          .dims = {{"n", {1, 3, 9}}},
          .effort = 1,
          .tolerance = 0.001,
          .keep_fp32 = {"con*"},
          .tier = Tier::kPortable,
          .strict = true};
}

}  // namespace tenon::runtime
