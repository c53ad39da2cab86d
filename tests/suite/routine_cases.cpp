#include <cmath>

#include "suite/suite.h"

namespace tenon::test {
namespace {

using ir::ActivationKind;
using ir::Cell;
using ir::Dim;
using ir::ScalarOp;
using ir::ScatterKind;
using ir::Value;

Value sort(Case& net, Value x, bool descending = false) {
  return net.node(ir::Sort{net.shape(x).back(), descending}, {x});
}

SUITE_CASE(CumulateShortAndLongRows) {
  for (const ir::Shape& shape : {ir::Shape{1}, {300, 7}, {2, 3, 100}, {3, 5001}})
    net.output(net.node(ir::Cumulate{}, {net.input(shape)}));
  net.output(net.node(ir::Cumulate{ScalarOp::kMul}, {net.input({4, 200}, DType::kFp64, {0.5, 1.5})}));
}

SUITE_CASE(CumulateIntegersThatWrap) {
  net.output(net.node(ir::Cumulate{}, {net.input({2, 700}, DType::kInt8, {-128, 127})}));
  net.output(net.node(ir::Cumulate{ScalarOp::kMul}, {net.input({2, 90}, DType::kInt64, {1, 9})}));
}

SUITE_CASE(RoutinesBetweenOtherLayouts) {
  const Value image = net.conv(net.input({1, 8, 5, 7}), 6, same(3));
  const Value sums = net.node(ir::Cumulate{}, {image});
  net.output(net.concat({sums, net.conv(sums, 3)}, 1));
  net.output(net.node(ir::Cumulate{}, {net.slice(net.input({50}), 0, 3, 41)}));
}

SUITE_CASE(SortWithManyTies) {
  for (const int64_t length : {1, 2, 33, 1000, 5003}) {
    net.output(sort(net, net.input({2, length}, DType::kInt32, {-40, 40}), length % 2 == 1));
  }
  net.output(sort(net, net.input({70}, DType::kUint64, {0, 1.8e19})));
  net.output(sort(net, net.node(ir::Iota{3000})));
}

SUITE_CASE(SortNanAndZeros) {
  const std::vector<double> values{0.0, NAN, -0.0, INFINITY, -1e-40, 0.0, -NAN, -INFINITY, 1e-40, -2, 2};
  net.output(sort(net, net.input_of(ir::Tensor::from(DType::kFp32, {11}, values)), true));
  net.output(sort(net, net.input_of(ir::Tensor::from(DType::kFp64, {11}, values))));
}

SUITE_CASE(SortOnlyTheFirstFew) {
  net.output(net.node(ir::Sort{5, true}, {net.input({3, 9000})}));
  net.output(net.node(ir::Sort{300}, {net.input({1, 500})}));
}

Value scatter(Case& net, ScatterKind kind, DType dtype, const ir::Shape& shape, const Dim& updates) {
  // Some rows do not exist, and most are named several times.
  const Value rows = net.input({updates}, DType::kInt64, {-2, 20});
  return net.node(ir::Scatter{kind}, {net.input(shape, dtype, {-2, 2}),
                                      net.input({updates, shape[1]}, dtype, {-2, 2}), rows, sort(net, rows)});
}

SUITE_CASE(ScatterOfEachKind) {
  for (const ScatterKind kind :
       {ScatterKind::kReplace, ScatterKind::kAdd, ScatterKind::kMul, ScatterKind::kMin, ScatterKind::kMax})
    net.output(scatter(net, kind, DType::kFp32, {19, 13}, 50));
}

SUITE_CASE(ScatterInOtherTypes) {
  for (const DType dtype : {DType::kFp16, DType::kBool, DType::kInt64})
    net.output(scatter(net, ScatterKind::kReplace, dtype, {30, 1}, 50));
  net.output(scatter(net, ScatterKind::kMul, DType::kInt8, {19, 3}, 50));
}

Value suppress(Case& net, const Dim& rows, const Dim& count, int64_t limit) {
  // Whole numbers put many overlaps right at the threshold.
  const Value lower = net.input({rows, count, 2}, DType::kInt32, {0, 12});
  const Value upper = net.add(lower, net.input({rows, count, 2}, DType::kInt32, {0, 5}));
  return net.node(ir::Suppress{}, {net.cast(net.concat({lower, upper}, 2), DType::kFp32),
                                   net.input({rows, count}, DType::kBool), net.scalar(0.25),
                                   net.scalar(static_cast<double>(limit), DType::kInt64)});
}

SUITE_CASE(SuppressUpToALimit) {
  for (const int64_t limit : {0, 7, 5000}) net.output(suppress(net, 3, 1500, limit));
}

struct Walks {
  Dim steps, sequences;
  int64_t directions, units;
  DType dtype = DType::kFp32;
  bool has_constant_weights = true;
};

Value recur(Case& net, const ir::Recurrence& op, const Walks& walks) {
  const auto& [steps, sequences, directions, units, dtype, has_constant_weights] = walks;
  const ir::Extents weights{directions, units, op.gates() * units};
  return net.node(
      op, {net.input({steps, sequences, directions, weights[2]}, dtype),
           has_constant_weights ? net.weights(weights, dtype, 16 * units)
                                : net.input(ir::to_shape(weights), dtype, {-0.2, 0.2}),
           net.input({op.states(), sequences, directions, units}, dtype),
           net.weights({directions, 3, units}, dtype, 16), net.input({sequences}, DType::kInt64, {-1, 9})});
}

constexpr ir::Activation kSigmoid{ActivationKind::kSigmoid};

SUITE_CASE(RecurrenceOfEachCell) {
  for (const Cell cell : {Cell::kSimple, Cell::kGru, Cell::kGruLateReset, Cell::kLstm, Cell::kCoupledLstm})
    net.output(recur(net, {cell, false, kSigmoid}, {7, 15, 2, 21}));
}

SUITE_CASE(RecurrenceWiderThanABlock) {
  net.output(recur(net, {Cell::kGru, true, kSigmoid}, {4, 3, 1, 530}));
  net.output(recur(net, {Cell::kLstm, false, kSigmoid}, {9, 1, 2, 140}));
}

SUITE_CASE(RecurrenceWithComputedWeights) {
  for (const DType dtype : {DType::kFp32, DType::kFp64})
    net.output(recur(net, {Cell::kLstm, true, kSigmoid}, {5, 4, 1, 3, dtype, false}));
}

SUITE_CASE(RecurrenceWithEachActivation) {
  for (int kind = 2; kind <= static_cast<int>(ActivationKind::kSoftplus); kind += 3) {
    const auto activation = [&](int offset) {
      return ir::Activation{static_cast<ActivationKind>(kind + offset), 0.3, 0.4};
    };
    net.output(
        recur(net, {Cell::kLstm, false, activation(0), activation(1), activation(2), 0.9}, {3, 4, 1, 5}));
  }
}

SUITE_CASE(RoutinesAtDynamicSizes) {
  const Dim rows = net.size("rows", {3, 1, 0, 4, 26});
  const Dim length = net.size("length", {40, 2100, 5, 0, 1});
  const Value x = net.input({rows, length});
  net.output(net.node(ir::Cumulate{}, {x}));
  net.output(sort(net, x));
  net.output(net.node(ir::Sort{min(length, 4), true}, {x}));
  net.output(scatter(net, ScatterKind::kReplace, DType::kInt32, {rows, 2}, length));
  net.output(suppress(net, rows, length, 30));
  net.output(recur(net, {Cell::kLstm, false, kSigmoid}, {length, rows, 2, 4}));
}

}  // namespace
}  // namespace tenon::test
