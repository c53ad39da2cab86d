// Seeded chains of the ops that the rules match, on random and dynamic shapes.

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "passes/checks.h"

namespace tenon::test {
namespace {

using ir::Dim;
using ir::ScalarOp;
using ir::Shape;
using ir::Value;

int any_axis(Net& net, Value x) { return static_cast<int>(net.between(0, std::ssize(net.shape(x)) - 1)); }

Value reshape(Net& net, Value x) {
  Shape shape = net.shape(x);
  const int axis = any_axis(net, x);
  if (axis > 0 && net.one_in(2)) {
    shape[axis - 1] *= shape[axis];
    shape.erase(shape.begin() + axis);
  } else {
    const int64_t factor = shape[axis].is_multiple_of(2) ? 2 : 1;
    shape[axis] = floor_div(shape[axis], factor);
    shape.insert(shape.begin() + axis + net.between(0, 1), factor);
  }
  return net.reshape(x, shape);
}

Value transpose(Net& net, Value x) {
  ir::Extents order(net.shape(x).size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[any_axis(net, x)], order[any_axis(net, x)]);
  return net.transpose(x, order);
}

Value slice(Net& net, Value x) {
  const int axis = any_axis(net, x);
  const Dim size = net.shape(x)[axis];
  const int64_t step = net.between(1, 3);
  return net.one_in(2) ? net.slice(x, axis, size - 1, ceil_div(size, step), -step)
                       : net.slice(x, axis, 0, ceil_div(size, step), step);
}

Value gather(Net& net, Value x) {
  const int axis = any_axis(net, x);
  const int64_t size = net.shape(x)[axis].is_constant() ? net.shape(x)[axis].constant() : 1;
  std::vector<int64_t> indices(net.between(1, 3));
  for (int64_t& index : indices) index = net.between(-size, size - 1);
  return net.gather(
      x, net.node(ir::Constant{ir::Tensor::from(DType::kInt64, {std::ssize(indices)}, indices)}), axis);
}

Value concat(Net& net, Value x) { return net.concat({x, net.one_in(2) ? x : net.relu(x)}, any_axis(net, x)); }

// Gives `x` another shape of its rank, which is what a chain that adds up to a slice ends with.
Value restore_rank(Net& net, Value x, size_t rank) {
  Shape shape = net.shape(x);
  while (shape.size() > rank) {
    const int64_t axis = net.between(1, std::ssize(shape) - 1);
    shape[axis - 1] *= shape[axis];
    shape.erase(shape.begin() + axis);
  }
  while (shape.size() < rank) shape.insert(shape.begin() + net.between(0, std::ssize(shape)), 1);
  return net.reshape(x, shape);
}

Dim any_size(Net& net) {
  if (!net.one_in(4)) return net.between(1, 6);
  return net.size("s", {net.between(1, 4), net.between(1, 4)}) * net.between(1, 2);
}

TEST(RandomGraphs, MovementIsRewrittenExactly) {
  for (uint32_t seed = 0; seed < 600 && !HasFailure(); ++seed) {
    Net net(seed);
    Shape shape{any_size(net), any_size(net), any_size(net)};
    // Each symbol must be the size of an input axis.
    for (int symbol = 0; symbol < std::ssize(net.graph.symbols); ++symbol) net.input({Dim::symbol(symbol)});
    Value x = net.input(shape);
    for (int64_t steps = net.between(2, 6); steps > 0; --steps) {
      x = net.one_of({reshape, reshape, transpose, slice, gather, concat})(net, x);
      if (net.one_in(8)) net.output(x);
    }
    net.output(restore_rank(net, x, shape.size()));
    simplify_and_check(net);
  }
}

Value arithmetic(Net& net, Value x, int channel_axis) {
  const int axis = net.one_in(6) ? any_axis(net, x) : channel_axis;
  const Value values = net.one_in(4) ? net.weights({1}) : net.along(x, axis);
  const Value constant = net.apply(ScalarOp::kExp, {values});  // Well away from zero.
  const ScalarOp op = net.one_of({ScalarOp::kAdd, ScalarOp::kSub, ScalarOp::kMul, ScalarOp::kDiv});
  return op != ScalarOp::kDiv && net.one_in(3) ? net.apply(op, {constant, x}) : net.apply(op, {x, constant});
}

TEST(RandomGraphs, LayersChangeOnlyByRounding) {
  for (uint32_t seed = 0; seed < 200 && !HasFailure(); ++seed) {
    Net net(seed);
    const int64_t groups = net.between(1, 3);
    Value x = net.input({2, groups * net.between(1, 3), net.between(4, 7), net.between(4, 7)});
    const auto amounts = [&] { return Shape{0, 0, net.between(0, 2), net.between(0, 2)}; };
    if (net.one_in(2)) x = net.pad(x, amounts(), amounts());
    const Sliding sliding{
        .kernel = {net.between(1, 3)}, .strides = {net.between(1, 2)}, .before = {net.between(0, 1)}};
    const bool convolves = !net.one_in(3);
    x = convolves ? net.conv(x, groups * net.between(1, 3), sliding, groups)
                  : net.linear(x, net.between(1, 5));
    for (int64_t steps = net.between(1, 5); steps > 0; --steps) {
      x = arithmetic(net, x, convolves ? 1 : 3);
      if (net.one_in(8)) net.output(x);
    }
    net.output(x);
    simplify_and_check(net, 1e-5);
  }
}

}  // namespace
}  // namespace tenon::test
