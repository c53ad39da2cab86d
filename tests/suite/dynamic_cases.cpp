// One engine at several sizes, and tensors with no elements.

#include "suite/suite.h"

namespace tenon::test {
namespace {

using ir::Dim;
using ir::PoolKind;
using ir::ReduceKind;
using ir::Value;

Value dynamic_image(Case& net, int64_t channels) {
  return net.input({net.size("batch", {2, 1, 3, 0}), channels, net.size("height", {16, 1, 33, 4}),
                    net.size("width", {12, 5, 20, 4})});
}

SUITE_CASE(DynamicRegions) {
  const Dim rows = net.size("rows", {8, 1, 100, 3});
  const Dim columns = net.size("columns", {64, 1, 37, 2500});
  const Value x = net.input({rows, columns});
  net.output(net.silu(net.add(x, net.input({columns}))));
  net.output(net.reshape(net.transpose(x, {1, 0}), {rows * columns}));
  net.output(
      net.pad(net.concat({x, net.slice(x, 1, columns - 1, ceil_div(columns, 2), -2)}, 1), {1, rows}, {0, 2}));
  net.output(net.gather(x, net.input({5}, DType::kInt64, {-1, 0}), 1));
  for (int axis = 0; axis < 2; ++axis) {
    net.output(net.reduce(x, ReduceKind::kMean, {axis}));
    net.output(net.softmax(x, axis));
  }
}

SUITE_CASE(DynamicConv) {
  const Value x = net.pool(dynamic_image(net, 32), PoolKind::kMax, {});
  net.output(net.pool(net.relu(net.add(net.conv(x, 32, same(3)), x)), PoolKind::kAverage, same(3, 2)));
}

SUITE_CASE(DynamicStridedConv) { net.output(net.bias(net.conv(dynamic_image(net, 24), 20, same(3, 2)))); }

SUITE_CASE(DynamicStemAndDepthwise) {
  net.output(net.depthwise(net.relu(net.conv(dynamic_image(net, 3), 16, same(3, 2))), same(3, 2)));
}

SUITE_CASE(DynamicConcatOnTheDynamicAxis) {
  const Value x = dynamic_image(net, 8);
  const Value joined = net.concat({net.depthwise(x, same(3)), net.pool(x, PoolKind::kMax, same(3))}, 2);
  net.output(net.pool(joined, PoolKind::kMax, same(3)));
}

// As ONNX's SAME_UPPER pads a strided convolution.
SUITE_CASE(DynamicPads) {
  const Value x = dynamic_image(net, 16);
  ir::Window window = net.window(x, same(3, 2));
  for (int axis = 0; axis < 2; ++axis) window.pads_before[axis] = ir::mod(net.shape(x)[axis + 2], 2);
  net.output(net.node(ir::Conv{window}, {x, net.weights({16, 16, 3, 3}, DType::kFp32, 144)}));
}

SUITE_CASE(DynamicWithNoRange) {
  net.has_ranges = false;
  net.output(net.relu(net.conv(dynamic_image(net, 8), 8)));
}

SUITE_CASE(DynamicLinear) {
  const Value x = net.input({net.size("batch", {2, 1, 5}), net.size("length", {64, 1, 131}), 72});
  net.output(net.bias(net.linear(x, 80), 2));
}

SUITE_CASE(DynamicMatMul) {
  const Dim batch = net.size("batch", {2, 1, 3, 2});
  const Dim depth = net.size("depth", {64, 1, 203, 0});
  const Value left = net.input({batch, net.size("rows", {32, 1, 70, 3}), depth});
  net.output(net.matmul(left, net.input({batch, depth, net.size("columns", {48, 1, 133, 5})})));
}

SUITE_CASE(SometimesEmpty) {
  const Value x = net.input({net.size("rows", {4, 0, 1}), 6});
  net.output(net.concat({net.relu(x), net.input({2, 6})}, 0));
  net.output(net.pad(x, {1, 0}, {1, 0}, 7));
  net.output(net.softmax(x, 0));
  for (const ReduceKind kind : {ReduceKind::kSum, ReduceKind::kMean, ReduceKind::kMax}) {
    net.output(net.reduce(x, kind, {0}));
  }
}

SUITE_CASE(EmptyRegions) {
  const Value empty = net.input({3, 0});
  net.output(net.relu(empty));
  net.output(net.reshape(net.transpose(empty, {1, 0}), {0, 5}));
  net.output(net.concat({empty, net.input({3, 2}), empty}, 1));
  net.output(net.pad(empty, {0, 1}, {0, 1}, 7));
  net.output(net.gather(net.input({4, 2}), net.input({0}, DType::kInt64), 0));
  net.output(net.softmax(empty, 1));
  for (const ReduceKind kind : {ReduceKind::kSum, ReduceKind::kProduct, ReduceKind::kMin, ReduceKind::kMax}) {
    net.output(net.reduce(empty, kind, {1}));
  }
  net.output(net.reduce(net.input({0, 2}, DType::kInt32), ReduceKind::kMax, {0}));
}

SUITE_CASE(EmptyAnchors) {
  net.output(net.pool(net.conv(net.input({0, 8, 5, 5}), 8, same(3)), PoolKind::kMax, same(3)));
  net.output(net.bias(net.conv(net.input({1, 8, 0, 3}), 8, {.before = {1}})));
  net.output(net.bias(net.linear(net.input({5, 0}), 7)));
  net.output(net.linear(net.input({5, 7}), 0));
}

}  // namespace
}  // namespace tenon::test
