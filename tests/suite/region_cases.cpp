// Broadcasts, data movement and gathers.

#include <algorithm>

#include "suite/suite.h"

namespace tenon::test {
namespace {

using ir::Extents;
using ir::ScalarOp;
using ir::Shape;
using ir::Tensor;
using ir::Value;

Value indices(Case& net, DType type, Extents shape, const std::vector<int64_t>& values) {
  return net.input_of(Tensor::from(type, std::move(shape), values));
}

SUITE_CASE(Broadcasts) {
  const Value x = net.input({2, 3, 5, 37});
  for (const Shape& shape : {Shape{}, {37}, {5, 1}, {3, 1, 1}, {2, 1, 5, 1}, {2, 3, 5, 37}}) {
    net.output(net.add(x, net.input(shape)));
  }
  net.output(net.mul(net.input({33, 1}), net.input({1, 70})));
  net.output(net.node(ir::Broadcast{{4, 3, 19}}, {net.input({1, 3, 1})}));
}

SUITE_CASE(Scalars) { net.output(net.silu(net.add(net.input({}), net.input({})))); }

SUITE_CASE(LargeElementwise) {
  const Value x = net.input({3, 64, 41, 53});
  net.output(net.silu(net.bias(net.mul(x, net.along(x, 1)))));
}

SUITE_CASE(ChainLongerThanOneTask) {
  Value x = net.input({7, 33});
  for (int link = 0; link < 40; ++link) x = net.apply(ScalarOp::kTanh, {net.bias(x)});
  net.output(x);
}

SUITE_CASE(OutputsThatNeedOnlyACopy) {
  net.match = Match::kExact;
  const Value x = net.input({3, 5});
  net.output(x);
  net.output(net.weights({2, 7}));
  net.output(net.scalar(3));
  const Value y = net.output(net.relu(x));
  net.output(y);
  net.output(net.reshape(y, {15}));
  net.input({4});  // Never read.
}

SUITE_CASE(Transposes) {
  const Value x = net.input({3, 18, 5, 35});
  for (const Extents& order : {Extents{0, 2, 3, 1}, {0, 3, 1, 2}, {3, 2, 1, 0}, {1, 0, 2, 3}}) {
    net.output(net.transpose(x, order));
  }
  const Value square = net.input({130, 130});
  net.output(net.add(square, net.transpose(square, {1, 0})));
}

SUITE_CASE(MovementInEachWidth) {
  net.match = Match::kExact;
  for (const DType type : {DType::kBool, DType::kUint8, DType::kBf16, DType::kInt32, DType::kFp64}) {
    const Value x = net.input({9, 70}, type, {0, 100});
    net.output(net.transpose(x, {1, 0}));
    net.output(net.pad(net.concat({x, net.slice(x, 1, 69, 20, -3)}, 1), {1, 2}, {0, 3}, 1));
  }
}

SUITE_CASE(ChannelShuffle) {
  const Value x = net.relu(net.input({2, 24, 5, 7}));
  net.output(net.reshape(net.transpose(net.reshape(x, {2, 3, 8, 5, 7}), {0, 2, 1, 3, 4}), {2, 24, 5, 7}));
}

SUITE_CASE(DepthToSpace) {
  const Value x = net.reshape(net.input({1, 18, 11, 13}), {1, 2, 3, 3, 11, 13});
  net.output(net.reshape(net.transpose(x, {0, 1, 4, 2, 5, 3}), {1, 2, 33, 39}));
}

SUITE_CASE(ReshapeAcrossATranspose) {
  net.output(net.transpose(net.reshape(net.transpose(net.input({6, 35}), {1, 0}), {10, 21}), {1, 0}));
}

SUITE_CASE(Slices) {
  const Value x = net.input({6, 11, 40});
  net.output(net.slice(x, 2, 3, 33));
  net.output(net.slice(x, 2, 39, 40, -1));
  net.output(net.slice(net.slice(x, 0, 5, 3, -2), 2, 1, 13, 3));
  net.output(net.slice(x, 1, 10, 1));
}

SUITE_CASE(Pads) {
  const Value x = net.input({2, 7, 19});
  net.output(net.pad(x, {0, 1, 2}, {1, 0, 3}, 0.5));
  net.output(net.pad(x, {0, -2, 4}, {0, 3, -5}, -2));
  net.output(net.pad(net.apply(ScalarOp::kExp, {x}), {0, 0, 1}, {0, 0, 1}));
  net.output(net.node(ir::Pad{{0, 2, 0}, {0, 2, 0}}, {x, net.input({})}));
}

SUITE_CASE(Concats) {
  const Value x = net.input({3, 4, 17});
  net.output(net.concat({x, net.input({2, 4, 17})}, 0));
  net.output(net.concat({net.input({3, 1, 17}), net.relu(x), x}, 1));
  net.output(net.silu(net.concat({x, net.weights({3, 4, 2}), net.input({3, 4, 30})}, 2)));
}

SUITE_CASE(SpaceToDepthAsAConcatOfSlices) {
  const Value x = net.input({1, 3, 40, 70});
  std::vector<Value> parts;
  for (int part = 0; part < 4; ++part)
    parts.push_back(net.slice(net.slice(x, 2, part % 2, 20, 2), 3, part / 2, 35, 2));
  net.output(net.pool(net.concat(parts, 1), ir::PoolKind::kMax, {}));
}

SUITE_CASE(SlicesAndReductionsAcrossSeams) {
  const Value joined = net.concat({net.input({9, 20, 31}), net.input({9, 20, 12})}, 2);
  const Value padded = net.pad(joined, {1, 2, 3}, {2, 1, 4}, 0.5);
  net.output(net.slice(padded, 2, 1, 17, 3));
  net.output(net.slice(padded, 2, 49, 25, -2));
  net.output(net.reduce(padded, ir::ReduceKind::kMax, {0}));
  net.output(net.softmax(padded, 0));
}

SUITE_CASE(ConcatOfMany) {
  std::vector<Value> parts;
  for (int part = 0; part < 11; ++part) parts.push_back(net.input({5, 1 + part % 3}));
  parts.push_back(parts.front());
  net.output(net.relu(net.concat(parts, 1)));
}

SUITE_CASE(IotaAndSizes) {
  const ir::Dim length = net.size("length", {20, 1, 77});
  const Value x = net.input({length});
  net.output(net.mul(x, net.cast(net.node(ir::Iota{length}), DType::kFp32)));
  net.output(net.node(ir::Sizes{{3}, {length, 4, ir::floor_div(length - 30, 7)}}));
}

SUITE_CASE(Gathers) {
  const Value x = net.input({10, 6, 33});
  net.output(net.gather(x, net.input({4, 3}, DType::kInt64, {-10, 9}), 0));
  net.output(net.gather(x, net.input({}, DType::kInt32, {-6, 5}), 1));
  net.output(net.gather(net.relu(x), net.input({50}, DType::kInt32, {-33, 32}), 2));
  net.output(net.gather(x, net.weights({7}, DType::kInt64), 0));
}

SUITE_CASE(GatherOfAGather) {
  const Value table = net.input({12}, DType::kInt64, {0, 29});
  const Value rows = net.gather(table, net.input({2, 9}, DType::kInt64, {0, 11}), 0);
  net.output(net.reduce(net.gather(net.weights({30, 24}), rows, 0), ir::ReduceKind::kMean, {1}));
}

// Beside the gather, the concat's loop reads indices that stand for no element.
SUITE_CASE(GatherInsideAConcatAndAPad) {
  const Value x = net.input({4, 5});
  const Value rows = net.add(net.input({3}, DType::kInt64, {0, 1}), net.scalar(2, DType::kInt64));
  net.output(net.pad(net.concat({x, net.gather(x, rows, 0)}, 0), {2, 0}, {2, 1}));
}

SUITE_CASE(GatherPastTheEnd) {
  net.failure = "gather_0";
  net.output(net.gather(net.input({5, 8}), indices(net, DType::kInt32, {3}, {0, 5, 1}), 0));
}

SUITE_CASE(GatherBeforeTheStart) {
  net.failure = "gather_0";
  net.output(net.gather(net.input({5, 8}), indices(net, DType::kInt64, {2}, {-8, -9}), 1));
}

SUITE_CASE(GatherPast32Bits) {
  net.failure = "gather_0";
  const Value x = net.gather(net.input({5, 8}), indices(net, DType::kInt64, {2}, {1, int64_t{1} << 32}), 0);
  net.output(net.reduce(x, ir::ReduceKind::kSum, {0}));
}

SUITE_CASE(GatherPastAnAxisOfOne) {
  net.failure = "gather_0";
  net.output(net.gather(net.input({1, 8}), indices(net, DType::kInt64, {3}, {0, 1, -1}), 0));
}

SUITE_CASE(GatherPastAnAxisOfOneInARow) {
  net.failure = "gather_0";
  const Value x = net.gather(net.input({1, 8}), indices(net, DType::kInt64, {3}, {0, -1, 1}), 0);
  net.output(net.reduce(x, ir::ReduceKind::kSum, {0}));
}

Value random_move(Case& net, Value x) {
  const Extents shape = ir::evaluate(net.shape(x));
  const int rank = static_cast<int>(shape.size());
  const int axis = static_cast<int>(net.between(0, rank - 1));
  switch (net.between(0, ir::product(shape) > 20000 ? 3 : 8)) {
    case 0: {
      Extents order;
      for (int next = 0; next < rank; ++next) order.insert(order.begin() + net.between(0, next), next);
      return net.transpose(x, order);
    }
    case 1: {
      int64_t left = ir::product(shape);
      Shape sizes;
      for (int tries = 0; tries < 4; ++tries) {
        if (const int64_t size = net.between(1, 7); left % size == 0)
          left /= sizes.emplace_back(size).constant();
      }
      sizes.insert(sizes.begin() + net.between(0, std::ssize(sizes)), left);
      return net.reshape(x, sizes);
    }
    case 2: {
      const int64_t step = net.between(1, 3);
      const int64_t start = net.between(0, shape[axis] / 3);
      const int64_t count = ceil_div(shape[axis] - start, step);
      return net.one_in(3) ? net.slice(x, axis, shape[axis] - 1 - start, count, -step)
                           : net.slice(x, axis, start, count, step);
    }
    case 3: return net.silu(net.bias(x, axis));
    case 4: {
      Shape before(rank), after(rank);
      before[axis] = net.between(0, 3);
      after[net.between(0, rank - 1)] = net.between(0, 3);
      return net.pad(x, before, after, 0.25);
    }
    case 5: return net.concat({net.relu(x), x}, axis);
    case 6: {
      const auto size = static_cast<double>(shape[axis]);
      return net.gather(x, net.input({net.between(2, 20)}, DType::kInt64, {-size, size - 1}), axis);
    }
    case 7:
      return net.add(x, net.reduce(x, net.one_of({ir::ReduceKind::kMean, ir::ReduceKind::kMax}), {axis}));
    default: return net.softmax(x, axis);
  }
}

SUITE_RANDOM_CASES(RandomRegion, 60) {
  Shape shape(net.between(1, 4));
  for (ir::Dim& size : shape) size = net.one_of({1, 2, 3, 4, 6, 9, 16});
  shape[net.between(0, std::ssize(shape) - 1)] = net.between(8, 70);
  Value x = net.input(shape);
  for (int64_t moves = net.between(2, 7); moves > 0; --moves) {
    x = random_move(net, x);
    if (moves == 1 || net.one_in(6)) net.output(x);
  }
}

}  // namespace
}  // namespace tenon::test
