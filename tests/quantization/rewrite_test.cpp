#include "quantization/rewrite.h"

#include <gmock/gmock.h>

#include "backends/difference.h"
#include "builder/precision.h"
#include "lowering/lowering.h"
#include "quantization/gauge.h"
#include "reference/interpreter.h"
#include "support/net.h"

namespace tenon::quantization {
namespace {

using ir::Tensor;
using ir::Value;
using test::same;

class Rewrite : public testing::Test {
 protected:
  void calibrate(Precision precision = Precision::kInt8, bool smooths = true) {
    if (inputs.empty()) inputs = net.sample_inputs({});
    for (const Readers& readers : find_readers(net.graph)) {
      ir::Graph exposed = net.graph;
      exposed.add_output("input", readers.input);
      const Tensor values = reference::run(exposed, inputs, {}, pool).back();
      Gauge gauge(readers, precision);
      if (smooths) {
        gauge.preview(values);
        gauge.end_preview();
      }
      gauge.watch(values);
      for (const int layer : readers.layers) calibrations[layer] = gauge.calibration(Calibration::kMinMax);
    }
  }

  ir::Graph quantized() {
    return quantize_layers(net.graph, calibrations, std::vector<bool>(net.graph.layers.size()), pool);
  }
  Tensor result_of(const ir::Graph& graph) { return reference::run(graph, inputs, {}, pool).front(); }
  double error() { return backends::difference(result_of(net.graph), result_of(quantized())).relative_l2(0); }
  const ir::InputScales& first_scales() const { return calibrations.begin()->second.scales; }

  // What each step stores, as a GPU would run them.
  std::vector<DType> stored_types() {
    ir::Graph graph = quantized();
    builder::choose_precision(graph, Precision::kFp16, std::vector<bool>(graph.layers.size()));
    std::vector<DType> types;
    for (const lowering::Job& job : lowering::lower(graph, {}).jobs)
      types.push_back(job.task.result_codes().value_or(job.task.output().dtype));
    return types;
  }

  // Every eighth channel is that much larger.
  Value with_outliers(Value x, int axis, float factor) {
    std::vector<float> factors(net.shape(x)[axis].constant(), 1);
    for (size_t channel = 0; channel < factors.size(); channel += 8) factors[channel] = factor;
    return net.mul(x, net.node(ir::Constant{passes::along_axis(factors, axis, std::ssize(net.shape(x)))}));
  }

  test::Net net;
  std::vector<Tensor> inputs;
  ir::Calibrations calibrations;
  ThreadPool pool{1};
};

using enum DType;
using testing::ElementsAre;

TEST_F(Rewrite, ResidualBlocksStayIn8BitsBetweenLayers) {
  Value x = net.input({1, 16, 8, 8});
  for (int block = 0; block < 2; ++block) {
    const Value inner = net.relu(net.bias(net.conv(x, 16, same(3))));
    x = net.relu(net.add(net.bias(net.conv(inner, 16)), x));
  }
  net.output(net.conv(x, 4));
  calibrate();
  EXPECT_THAT(stored_types(), ElementsAre(kInt8, kUint8, kUint8, kUint8, kUint8, kFp32));
  const ir::Graph graph = quantized();
  const auto is_relu = [](const ir::Node& node) { return applies(node.op, ir::ScalarOp::kMax); };
  EXPECT_EQ(std::ranges::count_if(graph.nodes(), is_relu), 0);
  EXPECT_LT(error(), 0.03);
}

TEST_F(Rewrite, ThePartsOfAConcatAreWrittenAsCodes) {
  const Value x = net.input({1, 16, 8, 8});
  const Value parts = net.concat({with_outliers(net.conv(x, 16), 1, 20), net.conv(x, 32, same(3))}, 1);
  net.output(net.depthwise(parts, same(3)));
  calibrate();
  EXPECT_EQ(calibrations.rbegin()->second.scales.steps.size(), 48);
  EXPECT_THAT(stored_types(), ElementsAre(kInt8, kInt8, kInt8, kFp32));
  EXPECT_LT(error(), 0.03);
}

TEST_F(Rewrite, ATransformersResidualStreamKeepsItsFloats) {
  const Value x = net.silu(net.input({9, 32}));
  net.output(net.add(net.linear(net.silu(net.linear(x, 64)), 32), x));
  calibrate(Precision::kFp8, /*smooths=*/false);
  EXPECT_THAT(stored_types(), ElementsAre(kFp16, kFp8E4M3Fn, kFp8E4M3Fn, kFp32));
  EXPECT_LT(error(), 0.08);
}

TEST_F(Rewrite, OnlyAnUnpaddedInputGetsAZeroPoint) {
  for (const int64_t kernel : {1, 3})
    net.output(net.conv(net.input({1, 8, 20, 20}, kFp32, {-1, 4}), 8, same(kernel)));
  calibrate();
  EXPECT_EQ(first_scales().codes, kUint8);
  EXPECT_EQ(first_scales().zero, 51);
  EXPECT_EQ(calibrations.rbegin()->second.scales.codes, kInt8);
  EXPECT_LT(error(), 0.02);
}

TEST_F(Rewrite, SmoothingSavesTheSmallChannels) {
  // The large channels have small weights, and so matter no more than the others.
  const Value x = with_outliers(net.input({200, 64}), 1, 30);
  const Tensor weights = *net.graph.constant(net.weights({64, 16}));
  std::vector<float> shrunk = weights.to_vector<float>();
  for (size_t at = 0; at < shrunk.size(); ++at) shrunk[at] /= at / 16 % 8 == 0 ? 30 : 1;
  net.output(net.matmul(x, net.node(ir::Constant{Tensor::from(kFp32, {64, 16}, shrunk)})));
  calibrate(Precision::kInt8, /*smooths=*/false);
  EXPECT_GT(error(), 0.08);
  calibrate();
  EXPECT_LT(error(), 0.01);
}

TEST_F(Rewrite, EvenChannelsAreNotSmoothed) {
  net.output(net.linear(net.input({200, 64}), 16));
  calibrate();
  EXPECT_EQ(first_scales().steps.size(), 1);
}

TEST_F(Rewrite, EachFilterHasItsOwnScale) {
  const Value weights =
      net.node(ir::Constant{Tensor::from<float>(kFp32, {2, 2}, {1000, 1e-3F, -300, 7e-4F})});
  net.output(net.slice(net.matmul(net.input({100, 2}), weights), 1, 1, 1));
  calibrate();
  EXPECT_LT(error(), 0.01);
}

TEST_F(Rewrite, ABiasTakesAwayTheMeanErrorOfTheWeights) {
  // Beside the first, all weights round to zero.
  std::vector<float> weights(256, 0.003F);
  weights[0] = 1;
  net.output(net.matmul(net.input({100, 256}, kFp32, {0.9, 1.1}),
                        net.node(ir::Constant{Tensor::from(kFp32, {256, 1}, weights)})));
  calibrate(Precision::kInt8, /*smooths=*/false);
  EXPECT_LT(error(), 0.005);
  calibrations.begin()->second.means.clear();
  EXPECT_GT(error(), 0.4);
}

TEST_F(Rewrite, SwitchesPickEitherGraph) {
  const Value x = net.relu(net.conv(net.input({1, 8, 6, 6}), 8));
  net.output(net.add(net.conv(x, 8, same(3)), x));
  calibrate();
  const Tensor exact = result_of(net.graph), rounded = result_of(quantized());
  const ir::Graph switched = with_switches(net.graph, calibrations, pool);
  const int64_t layers = std::ssize(net.graph.layers);
  for (const int64_t is_on : {0, 1}) {
    inputs.resize(1);
    inputs.push_back(Tensor::from(kBool, {layers}, std::vector(layers, is_on)));
    EXPECT_LT(backends::difference(is_on != 0 ? rounded : exact, result_of(switched)).relative_l2(0), 1e-4);
  }
  EXPECT_GT(backends::difference(exact, rounded).relative_l2(0), 1e-3);
}

}  // namespace
}  // namespace tenon::quantization
