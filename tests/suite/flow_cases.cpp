// Control flow, and sizes that depend on data.

#include <limits>

#include "suite/suite.h"

namespace tenon::test {
namespace {

using enum DType;
using ir::Dim;
using ir::ScalarOp;
using ir::Value;
using Values = std::vector<Value>;

constexpr int64_t kEndless = std::numeric_limits<int64_t>::max();

Dim fresh(Case& net) { return net.graph.add_symbol(fmt::format("data{}", net.graph.symbols.size())); }

Value sizes(Case& net, ir::Extents shape, ir::Shape values) {
  return net.node(ir::Sizes{std::move(shape), std::move(values)});
}

Value truth(Case& net) { return net.scalar(1, DType::kBool); }

Dim read_size(Case& net, Value x) {
  const Dim size = fresh(net);
  net.node(ir::BindSizes{{size}}, {net.reshape(x, {1})});
  return size;
}

Value count_of(Case& net, Value mask) {
  return net.reduce(net.cast(mask, kInt64), ir::ReduceKind::kSum, {0});
}

ir::Subgraph nest(Case& net, const std::vector<ir::TensorType>& types,
                  const std::function<Values(const Values&)>& write) {
  ir::Graph outer = std::exchange(net.graph, {});
  net.graph.symbols = outer.symbols;
  net.graph.layers = outer.layers;
  Values inputs;
  for (const ir::TensorType& type : types)
    inputs.push_back(net.graph.add_input(std::to_string(inputs.size()), type));
  for (const Value output : write(inputs))
    net.graph.add_output(std::to_string(net.graph.outputs().size()), output);
  outer.symbols = net.graph.symbols;
  outer.layers = net.graph.layers;
  return ir::Subgraph(std::exchange(net.graph, std::move(outer)));
}

Value result(Case& net, Value token, int64_t position, ir::TensorType type, ir::Extents fresh_axes = {}) {
  return net.node(ir::Result{position, std::move(type), std::move(fresh_axes)}, {token});
}

SUITE_CASE(SizeFromAMask) {
  const Dim n = net.size("n", {9, 0, 1, 40});
  const Value x = net.linear(net.input({n, 16}), 24);
  const Dim kept = read_size(net, count_of(net, net.input({n}, DType::kBool)));
  net.output(net.linear(net.relu(net.slice(x, 0, 0, kept)), 8));
  net.output(sizes(net, {2}, {kept, n}));
  net.output(net.node(ir::Iota{kept * 2}));
}

SUITE_CASE(SizesInAChain) {
  const Value mask = net.input({12}, DType::kBool);
  const Dim first = read_size(net, count_of(net, mask));
  const Dim second = read_size(net, count_of(net, net.slice(mask, 0, 0, first)));
  net.output(net.node(ir::Broadcast{{first, second}}, {net.input({1, 1})}));
}

SUITE_CASE(ShapeFromAnInput) {
  const Value shape = net.input_of(ir::Tensor::from<int64_t>(kInt64, {2}, {5, 7}));
  const ir::Shape wanted{fresh(net), fresh(net)};
  net.node(ir::BindSizes{wanted}, {shape});
  net.graph.require({ir::Guard::Relation::kEqual, ir::product(wanted), 35, "it needs 35 elements"});
  net.output(net.softmax(net.reshape(net.input({35}), wanted), 1));
}

SUITE_CASE(NegativeSize) {
  const Dim size = read_size(net, net.input_of(ir::Tensor::from<int64_t>(kInt64, {}, {-2})));
  net.output(net.node(ir::Iota{size}));
  net.failure = "no negative size";
}

SUITE_CASE(GuardOnASizeFromData) {
  const Dim size = read_size(net, net.input_of(ir::Tensor::from<int64_t>(kInt64, {}, {1 << 20})));
  net.graph.require({ir::Guard::Relation::kAtMost, size, 6, "it needs a count within its input"});
  net.output(net.slice(net.input({6}), 0, 0, size));
  net.failure = "a count within its input";
}

SUITE_CASE(BranchesOfTwoShapes) {
  const Dim n = net.size("n", {4, 1, 7, 2});
  const Value x = net.input({n, 8});
  const Value is_odd = net.apply(
      ScalarOp::kRem, {sizes(net, {}, {n}), net.input_of(ir::Tensor::from<int64_t>(kInt64, {}, {2}))});
  const ir::If op{nest(net, {{kFp32, {n, 8}}},
                       [&](const Values& in) {
                         return Values{net.linear(in[0], 16), in[0]};
                       }),
                  nest(net, {{kFp32, {n, 8}}}, [&](const Values& in) {
                    return Values{net.concat({in[0], in[0]}, 0), net.weights({3, 8})};
                  })};
  const Value token = net.node(op, {net.cast(is_odd, DType::kBool), x, x});
  net.output(net.relu(result(net, token, 0, {kFp32, {fresh(net), fresh(net)}}, {0, 1})));
  net.output(result(net, token, 1, {kFp32, {fresh(net), 8}}, {0}));
}

SUITE_CASE(BranchOnAConstant) {
  const Value x = net.input({3, 8});
  const ir::If op{
      nest(net, {{kFp32, {3, 8}}}, [&](const Values& in) { return Values{net.slice(in[0], 0, 1, 2)}; }),
      nest(net, {}, [&](const Values&) {
        return Values{net.weights({5, 8})};
      })};
  net.output(net.linear(result(net, net.node(op, {truth(net), x}), 0, {kFp32, {fresh(net), 8}}, {0}), 4));
}

SUITE_CASE(LoopOverASequence) {
  const Dim steps = net.size("steps", {5, 0, 1, 70});
  const Value x = net.input({steps, 2, 16});
  const ir::Subgraph body = nest(net, {{kInt64}, {kFp32, {2, 16}}, net.graph.type(x)}, [&](const Values& in) {
    const Value half = net.mul(net.linear(in[1], 16), net.scalar(0.25));
    const Value state = net.apply(ScalarOp::kTanh, {net.add(half, net.gather(in[2], in[0], 0))});
    return Values{truth(net), state, state, in[0]};
  });
  const Value token =
      net.node(ir::Loop{body, 1}, {sizes(net, {}, {steps}), truth(net), net.weights({2, 16}), x});
  net.output(result(net, token, 0, {kFp32, {2, 16}}));
  net.output(result(net, token, 1, {kFp32, {steps, 2, 16}}));
  net.output(result(net, token, 2, {kInt64, {steps}}));
}

SUITE_CASE(LoopWithAGrowingState) {
  const Dim n = net.size("n", {3, 1, 20});
  const Dim rows = fresh(net);
  const Value x = net.input({n, 8});
  const ir::Subgraph body = nest(net, {{kInt64}, {kFp32, {rows, 8}}}, [&](const Values& in) {
    const Value longer = net.concat({in[1], net.reduce(in[1], ir::ReduceKind::kMean, {0})}, 0);
    return Values{net.apply(ScalarOp::kLess, {sizes(net, {}, {rows}), net.scalar(12, kInt64)}), longer,
                  sizes(net, {}, {rows})};
  });
  const Value token = net.node(ir::Loop{body, 1}, {sizes(net, {}, {kEndless}), truth(net), x});
  net.output(result(net, token, 0, {kFp32, {fresh(net), 8}}, {0}));
  net.output(result(net, token, 1, {kInt64, {fresh(net)}}, {0}));
}

// The builder's samples never reach the goal.
SUITE_CASE(LoopThatSamplesNeverEnd) {
  const Value goal = net.input_of(ir::Tensor::from<int64_t>(kInt64, {}, {12}));
  const ir::Subgraph body = nest(net, {{kInt64}, {kInt64}, {kInt64}}, [&](const Values& in) {
    const Value next = net.add(in[1], net.scalar(4, kInt64));
    return Values{net.apply(ScalarOp::kNot, {net.apply(ScalarOp::kEqual, {next, in[2]})}), next};
  });
  const Value token =
      net.node(ir::Loop{body, 1}, {sizes(net, {}, {kEndless}), truth(net), net.scalar(0, kInt64), goal});
  net.output(result(net, token, 0, {kInt64}));
}

SUITE_CASE(BadIndexInALoop) {
  const Value x = net.input({3, 4});
  const ir::Subgraph body = nest(net, {{kInt64}, {kFp32, {3, 4}}}, [&](const Values& in) {
    return Values{truth(net), net.gather(in[1], in[0], 0)};
  });
  const Value token =
      net.node(ir::Loop{body, 0}, {net.input_of(ir::Tensor::from<int64_t>(kInt64, {}, {5})), truth(net), x});
  net.output(result(net, token, 0, {kFp32, {fresh(net), 4}}, {0}));
  net.failure = "out of range";
}

SUITE_CASE(IndicesThatNoSampleSuits) {
  const Value shifted = net.add(net.input({4}, kInt64, {100, 104}), net.scalar(-100, kInt64));
  net.output(net.gather(net.input({5, 3}), shifted, 0));
}

}  // namespace
}  // namespace tenon::test
