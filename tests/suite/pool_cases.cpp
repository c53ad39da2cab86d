#include <limits>

#include "suite/suite.h"

namespace tenon::test {
namespace {

using ir::PoolKind;
using ir::Value;

void write_each_kind(Case& net, Value x, const Sliding& sliding) {
  for (const PoolKind kind : {PoolKind::kMax, PoolKind::kAverage, PoolKind::kAverageWithPadding}) {
    net.output(net.pool(x, kind, sliding));
  }
}

SUITE_CASE(Pool3x3) { write_each_kind(net, net.input({2, 64, 23, 22}), same(3, 2)); }
SUITE_CASE(PoolWiderThanItsInput) { write_each_kind(net, net.input({1, 20, 5, 4}), same(13)); }
SUITE_CASE(PoolOverEverything) { write_each_kind(net, net.input({2, 300, 7, 7}), {.kernel = {7}}); }
SUITE_CASE(PoolOverThousandsOfTaps) { write_each_kind(net, net.input({1, 5, 60, 50}), {.kernel = {60, 50}}); }
SUITE_CASE(Pool1d) {
  write_each_kind(net, net.input({3, 1, 100}), {.kernel = {4}, .dilations = {3}, .before = {2}});
}
SUITE_CASE(Pool3d) {
  write_each_kind(net, net.input({1, 6, 5, 8, 7}), {.kernel = {2, 3, 2}, .strides = {2}});
}

SUITE_CASE(PoolThatOverhangsItsPads) {
  write_each_kind(net, net.input({1, 9, 10, 11}),
                  {.kernel = {3}, .strides = {2}, .before = {1, 0}, .after = {1, 1}, .rounds_up = true});
}

SUITE_CASE(MaxPoolIgnoresItsPadding) {
  net.output(net.pool(net.input({1, 8, 6, 6}, DType::kFp32, {-9, -1}), PoolKind::kMax, same(3)));
  net.output(net.pool(net.input({1, 8, 6, 6}, DType::kInt8, {-128, -1}), PoolKind::kMax, same(3)));
  net.output(net.pool(net.input({1, 3, 6, 6}, DType::kUint8, {0, 255}), PoolKind::kMax, same(3)));
}

SUITE_CASE(PoolInOtherTypes) {
  for (const DType type : {DType::kFp16, DType::kBf16, DType::kFp64}) {
    write_each_kind(net, net.input({1, 8, 6, 6}, type), same(3));
  }
}

SUITE_CASE(PoolKeepsNanAndInfinity) {
  std::vector<float> values(16 * 36, 1);
  for (size_t at = 0; at < values.size(); at += 37) values[at] = std::numeric_limits<float>::quiet_NaN();
  for (size_t at = 20; at < values.size(); at += 41) values[at] = -std::numeric_limits<float>::infinity();
  write_each_kind(net, net.input_of(ir::Tensor::from(DType::kFp32, {1, 16, 6, 6}, values)), same(3));
}

SUITE_CASE(PoolWithAnEpilogue) {
  const Value x = net.input({2, 24, 9, 9});
  net.output(net.silu(net.add(net.bias(net.pool(x, PoolKind::kAverage, same(3))), x)));
}

SUITE_RANDOM_CASES(RandomPool, 12) {
  const int rank = net.one_of({1, 2, 2, 3});
  ir::Shape shape{net.between(1, 3), net.one_of({1, 3, 4, 7, 16, 40})};
  Sliding sliding{{}, {}, {}, {}};
  for (int axis = 0; axis < rank; ++axis) {
    sliding.kernel.push_back(net.between(1, 5));
    sliding.strides.push_back(net.between(1, 3));
    sliding.dilations.push_back(net.one_of({1, 1, 2}));
    sliding.before.push_back(net.between(0, sliding.kernel.back() / 2));
    sliding.after.push_back(net.between(0, sliding.kernel.back() / 2));
    shape.emplace_back(sliding.kernel.back() * sliding.dilations.back() + net.between(0, 60 / (rank * rank)));
  }
  write_each_kind(net, net.input(shape), sliding);
}

}  // namespace
}  // namespace tenon::test
