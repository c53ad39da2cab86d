// Convolutions, each with what follows it fused in. Most read a graph input, which is copied into rows of
// channels, and write a graph output, whose channels are not innermost; `into_rows` gives the other kind.

#include <limits>

#include "suite/suite.h"

namespace tenon::test {
namespace {

using ir::ScalarOp;
using ir::Value;

// Makes `x` a channels-last output, as the tensors between layers are.
void into_rows(Case& net, Value x) { net.output(net.pool(x, ir::PoolKind::kMax, {})); }

void write_layer(Case& net, ir::Shape input, int64_t channels, const Sliding& sliding, int64_t groups = 1) {
  into_rows(net, net.relu(net.bias(net.conv(net.input(std::move(input)), channels, sliding, groups))));
}

SUITE_CASE(ConvPointwise) { write_layer(net, {2, 64, 14, 14}, 256, {}); }
SUITE_CASE(ConvPointwiseStrided) { write_layer(net, {2, 128, 15, 14}, 96, {.strides = {2}}); }
SUITE_CASE(Conv3x3) { write_layer(net, {1, 64, 28, 28}, 64, same(3)); }
SUITE_CASE(Conv3x3Strided) { write_layer(net, {3, 32, 17, 20}, 136, same(3, 2)); }
SUITE_CASE(ConvDeepAndSmall) { write_layer(net, {1, 512, 7, 7}, 72, same(3)); }
SUITE_CASE(ConvWithManyTiles) { write_layer(net, {5, 16, 90, 91}, 24, {.kernel = {1, 2}}); }
SUITE_CASE(ConvOddChannels) { write_layer(net, {2, 13, 9, 11}, 27, same(3)); }
SUITE_CASE(ConvToOneChannel) { write_layer(net, {1, 70, 12, 5}, 1, same(5)); }
SUITE_CASE(ConvToOnePixel) { write_layer(net, {1, 24, 4, 6}, 40, {.kernel = {4, 6}}); }
SUITE_CASE(ConvDilated) {
  write_layer(net, {2, 16, 15, 13}, 16, {.kernel = {3}, .dilations = {5, 2}, .before = {5, 2}});
}

SUITE_CASE(ConvAsymmetric) {
  write_layer(net, {2, 40, 12, 13}, 48,
              {.kernel = {2, 5}, .strides = {3, 1}, .before = {0, 3}, .after = {2, 1}});
}

SUITE_CASE(ConvWithWindowsAllInThePadding) {
  write_layer(net, {2, 8, 3, 2}, 16, {.kernel = {2}, .before = {4}});
}
SUITE_CASE(Conv1d) {
  write_layer(net, {2, 24, 301}, 40, {.kernel = {5}, .strides = {2}, .dilations = {3}, .before = {4}});
}

SUITE_CASE(Conv3d) {
  write_layer(net, {2, 16, 5, 7, 6}, 24, {.kernel = {3, 2, 3}, .strides = {1, 2, 1}, .before = {1, 0, 1}});
}

SUITE_CASE(ConvGrouped) { write_layer(net, {2, 64, 9, 9}, 96, same(3), 2); }
SUITE_CASE(ConvGroupedNarrow) { write_layer(net, {1, 15, 10, 7}, 35, same(3, 2), 5); }
SUITE_CASE(Depthwise) { write_layer(net, {2, 48, 19, 23}, 48, same(3), 48); }
SUITE_CASE(DepthwiseStridedAndOdd) { write_layer(net, {1, 21, 18, 17}, 21, same(5, 2), 21); }
SUITE_CASE(DepthwiseWide) {
  write_layer(net, {1, 530, 6, 5}, 530, {.kernel = {3}, .dilations = {2}, .before = {2}}, 530);
}
SUITE_CASE(DepthwiseOnThreeChannels) { write_layer(net, {2, 3, 40}, 3, same(7), 3); }
SUITE_CASE(DepthwiseWithAMultiplier) { write_layer(net, {1, 8, 9, 9}, 24, same(3), 8); }
SUITE_CASE(Stem7x7) { write_layer(net, {2, 3, 64, 62}, 64, same(7, 2)); }
SUITE_CASE(StemOnOneChannel) { write_layer(net, {1, 1, 28, 28}, 9, same(5)); }

SUITE_CASE(StemDilated) {
  write_layer(net, {2, 4, 17, 19}, 16,
              {.kernel = {3}, .strides = {1, 2}, .dilations = {2}, .before = {1, 0}, .after = {0, 3}});
}

SUITE_CASE(StemOnInterleavedBytes) {
  const Value image = net.cast(net.input({1, 21, 30, 3}, DType::kUint8, {0, 255}), DType::kFp32);
  net.output(net.conv(net.transpose(net.mul(image, net.scalar(1.0 / 256)), {0, 3, 1, 2}), 24, same(3, 2)));
}

SUITE_CASE(Fp16InputsOfAnFp32Model) {
  const Value image = net.cast(net.input({1, 3, 20, 22}, DType::kFp16), DType::kFp32);
  net.output(net.conv(image, 16, same(3)));
  const Value rows = net.transpose(net.input({1, 6, 6, 8}, DType::kFp16), {0, 3, 1, 2});
  net.output(net.pool(net.cast(rows, DType::kFp32), ir::PoolKind::kAverage, same(3)));
}

SUITE_CASE(StemOnAView) {
  const Value image = net.transpose(net.input({2, 20, 22, 5}), {0, 3, 1, 2});
  net.output(net.conv(net.slice(net.slice(image, 1, 1, 3), 2, 1, 9, 2), 16, same(3)));
}

SUITE_CASE(ConvIntoAnOutput) { net.output(net.conv(net.input({2, 32, 9, 10}), 35, same(3))); }

SUITE_CASE(ConvWithAResidual) {
  const Value x = net.pool(net.input({2, 72, 12, 11}), ir::PoolKind::kMax, {});
  into_rows(net, net.relu(net.add(net.bias(net.conv(x, 72, same(3))), x)));
}

SUITE_CASE(ConvWithEveryKindOfBroadcast) {
  Value y = net.silu(net.conv(net.input({3, 32, 7, 9}), 40));
  for (const ir::Shape& shape : {ir::Shape{3, 40, 7, 9}, {3, 40, 1, 1}, {3, 1, 7, 9}, {9}, {}}) {
    y = net.add(y, net.input(shape));
  }
  const Value flipped = net.slice(net.input({3, 40, 7, 9}), 1, 39, 40, -1);
  into_rows(net, net.apply(ScalarOp::kSelect, {net.input({40, 7, 1}, DType::kBool), y, flipped}));
}

SUITE_CASE(ConvWithALookupInItsEpilogue) {
  const Value rows = net.gather(net.weights({10, 16}), net.input({2}, DType::kInt64, {0, 9}), 0);
  into_rows(net, net.add(net.conv(net.input({2, 16, 6, 6}), 16), net.reshape(rows, {2, 16, 1, 1})));
}

SUITE_CASE(ConvWithWeightsFromAnInput) {
  const Value x = net.input({1, 20, 8, 8});
  into_rows(net, net.node(ir::Conv{net.window(x, same(3))}, {x, net.input({18, 20, 3, 3})}));
  into_rows(net, net.node(ir::Conv{net.window(x, same(3)), 20}, {x, net.input({20, 1, 3, 3})}));
}

SUITE_CASE(ConvOfAnFp16Model) {
  net.output(net.relu(net.bias(net.conv(net.input({1, 32, 10, 10}, DType::kFp16), 32, same(3)))));
}

SUITE_CASE(ConvInOtherTypes) {
  for (const DType type : {DType::kBf16, DType::kFp64}) {
    net.output(net.conv(net.input({1, 8, 6, 6}, type), 8, same(3)));
  }
}

// Each reaches only the windows that hold it, and not those that hold the padding beside it.
SUITE_CASE(ConvKeepsNanAndInfinityInPlace) {
  for (const int64_t channels : {3, 12}) {
    std::vector<float> values(channels * 64, 0.5);
    values[7] = std::numeric_limits<float>::quiet_NaN();
    values.back() = std::numeric_limits<float>::infinity();
    const Value x = net.input_of(ir::Tensor::from(DType::kFp32, {1, channels, 8, 8}, values));
    into_rows(net, net.relu(net.conv(x, 8, same(3))));
    into_rows(net, net.depthwise(x, same(3)));
  }
}

SUITE_RANDOM_CASES(RandomConv, 14) {
  const int rank = net.one_of({1, 2, 2, 2, 3});
  const int64_t groups = net.one_of({1, 1, 1, 1, 3, 10});
  ir::Shape shape{net.between(1, 3), groups * net.one_of({1, 2, 5, 8, 24, groups == 1 ? 100 : 1})};
  Sliding sliding{{}, {}, {}, {}};
  for (int axis = 0; axis < rank; ++axis) {
    sliding.kernel.push_back(net.between(1, 5 - rank / 2));
    sliding.strides.push_back(net.one_of({1, 1, 2, 3}));
    sliding.dilations.push_back(net.one_of({1, 1, 1, 2}));
    sliding.before.push_back(net.between(0, 2));
    sliding.after.push_back(net.between(0, 2));
    shape.emplace_back((sliding.kernel.back() - 1) * sliding.dilations.back() +
                       net.between(1, 100 / (rank * rank)));
  }
  const Value y = net.conv(net.input(shape), groups * net.between(1, 150 / groups / groups), sliding, groups);
  into_rows(net, net.one_in(2) ? net.silu(net.bias(y)) : net.add(y, net.input(net.shape(y))));
}

}  // namespace
}  // namespace tenon::test
