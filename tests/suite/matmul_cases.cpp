#include "suite/suite.h"

namespace tenon::test {
namespace {

using ir::Value;

SUITE_CASE(Linear) { net.output(net.relu(net.bias(net.linear(net.input({200, 256}), 192)))); }
SUITE_CASE(LinearOnOneRow) { net.output(net.bias(net.linear(net.input({1, 2048}), 1000))); }
SUITE_CASE(LinearOfOddSizes) { net.output(net.linear(net.input({3, 43, 77}), 131)); }
SUITE_CASE(LinearOfDepthOne) { net.output(net.linear(net.input({70, 1}), 9)); }
SUITE_CASE(LinearToOneColumn) { net.output(net.linear(net.input({70, 5003}), 1)); }

SUITE_CASE(LinearWithAResidual) {
  const Value x = net.input({2, 50, 96});
  net.output(net.add(net.silu(net.bias(net.linear(x, 96), 2)), x));
}

SUITE_CASE(MatMulOfInputs) { net.output(net.matmul(net.input({65, 130}), net.input({130, 33}))); }
SUITE_CASE(MatMulWithAConstantLeft) { net.output(net.matmul(net.weights({24, 40}), net.input({40, 50}))); }
SUITE_CASE(MatMulBatched) { net.output(net.matmul(net.input({2, 3, 37, 20}), net.input({2, 3, 20, 45}))); }
SUITE_CASE(MatMulBatchedWithWeights) {
  net.output(net.matmul(net.input({4, 9, 32}), net.weights({4, 32, 18})));
}

SUITE_CASE(MatMulOfTransposes) {
  const Value left = net.transpose(net.input({48, 30}), {1, 0});
  const Value right = net.transpose(net.input({26, 48}), {1, 0});
  net.output(net.transpose(net.matmul(left, right), {1, 0}));
}

SUITE_CASE(MatMulOfAnInputWithItself) {
  const Value x = net.input({40, 40});
  net.output(net.add(net.matmul(x, x), x));
}

SUITE_CASE(MatMulInOtherTypes) {
  for (const DType type : {DType::kFp64, DType::kInt32, DType::kInt64}) {
    net.output(net.matmul(net.input({7, 19}, type, {-1e5, 1e5}), net.input({19, 5}, type, {-1e5, 1e5})));
  }
}

SUITE_CASE(Attention) {
  const auto heads = [&] { return net.reshape(net.input({2, 35, 48}), {2, 35, 3, 16}); };
  const Value queries = net.transpose(heads(), {0, 2, 1, 3});
  const Value scores = net.matmul(queries, net.transpose(heads(), {0, 2, 3, 1}));
  const Value weights = net.softmax(net.mul(scores, net.scalar(0.25)), 3);
  const Value mixed = net.matmul(weights, net.transpose(heads(), {0, 2, 1, 3}));
  net.output(net.reshape(net.transpose(mixed, {0, 2, 1, 3}), {2, 35, 48}));
}

SUITE_RANDOM_CASES(RandomMatMul, 6) {
  const int64_t batch = net.between(1, 3);
  const int64_t depth = net.between(1, 600);
  const int64_t columns = net.between(1, 300);
  const Value left = net.input({batch, net.between(1, 200), depth});
  const Value y =
      net.one_in(2) ? net.linear(left, columns) : net.matmul(left, net.input({batch, depth, columns}));
  net.output(net.bias(y, static_cast<int>(net.between(0, 2))));
}

}  // namespace
}  // namespace tenon::test
