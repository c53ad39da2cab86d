// NVRTC needs no GPU, so a kernel that does not compile is found on any machine.

#include <gmock/gmock.h>

#include <sstream>

#include "backends/cuda/nvrtc.h"
#include "base/error.h"
#include "base/system.h"
#include "cuda/recipes.h"
#include "support/blocks.h"

namespace tenon::test {
namespace {

using backends::cuda::Card;
using backends::cuda::card_named;
using backends::cuda::NvrtcOutput;
using backends::cuda::Recipe;

class CudaCompile : public testing::Test {
 protected:
  void SetUp() override {
    try {
      backends::cuda::require_nvrtc_for(kHopper);
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  // Compiles the recipe with the best estimate among those whose names hold `family`. The same goes for each
  // card in TENON_TEST_CARDS, such as "sm_75 sm_120", that is offered one.
  static void compile(const Net& net, Precision precision, const Card& card, const std::string& family,
                      size_t chained = 1) {
    const auto compile_for = [&](const Card& each) {
      return compile_best(recipes_for(net, precision, each, chained), family, each);
    };
    std::istringstream others(environment_variable("TENON_TEST_CARDS").value_or(""));
    for (std::string name; others >> name;) compile_for(card_named(name));
    EXPECT_TRUE(compile_for(card)) << family << " is not offered in " << name_of(precision);
  }

  static std::optional<NvrtcOutput> compile_best(std::vector<Recipe> recipes, const std::string& family,
                                                 const Card& card) {
    std::erase_if(recipes,
                  [&](const Recipe& recipe) { return recipe.tactic.name.find(family) == std::string::npos; });
    if (recipes.empty()) return std::nullopt;
    const Recipe& best = *std::ranges::min_element(
        recipes, {}, [](const Recipe& recipe) { return recipe.tactic.estimated_seconds; });
    const backends::cuda::KernelSource source = best.write();
    SCOPED_TRACE(fmt::format("{} for {}\n{}", best.tactic.name, card.architecture(), source.text));
    NvrtcOutput output;
    EXPECT_NO_THROW(output = compile_kernel(source.text, card));
    EXPECT_THAT(
        output.code,
        testing::HasSubstr(card.is_stand_in ? fmt::format(".target sm_{}", card.capability) : "\177ELF"));
    EXPECT_LE(source.launch.shared_bytes, card.shared_bytes);
    return output;
  }
};

TEST_F(CudaCompile, AProductForEachCardWithoutSpills) {
  const Net conv = residual_conv({8, 64, 28, 28}, 128, same(3));
  for (const char* name : {"sm_75", "sm_80", "sm_86", "sm_87", "sm_89", "sm_90", "sm_100", "sm_120"}) {
    const Card card = card_named(name);
    if (std::ranges::count(backends::cuda::nvrtc_capabilities(), card.capability) == 0) continue;
    EXPECT_FALSE(compile_best(recipes_for(conv, Precision::kFp16, card), "portable", card).value().spills)
        << name;
  }
}

TEST_F(CudaCompile, ASpillIsReported) {
  const auto spills = [](int threads) {
    constexpr const char* kSource =
        R"(__global__ void __launch_bounds__({}, 1) reverse(volatile float* data) {{
      float held[100];
      _Pragma("unroll") for (int i = 0; i < 100; ++i) held[i] = data[i];
      _Pragma("unroll") for (int i = 0; i < 100; ++i) data[i] = held[99 - i];
    }})";
    return compile_kernel(fmt::format(kSource, threads), kAmpere).spills;
  };
  EXPECT_FALSE(spills(128));
  EXPECT_TRUE(spills(1024));
}

TEST_F(CudaCompile, AStandInGetsPtx) {
  for (const Card& older : {kTuring, kAmpere})
    compile(conv_of_codes({1, 64, 14, 14}, 64, DType::kUint8), Precision::kFp16,
            kHopper.standing_in_for(older), "portable");
}

TEST_F(CudaCompile, PlainTierOnEachGeneration) {
  const Net depthwise = residual_conv({1, 36, 14, 14}, 36, same(5), 36);
  for (const Card& card : {kTuring, kAmpere, kHopper}) compile(depthwise, Precision::kFp16, card, "team 8");
}

TEST_F(CudaCompile, RowsSharedByAWholeBlock) {
  Net net;
  net.output(net.softmax(net.gather(net.input({9, 4000}), net.input({3}, DType::kInt32), 0), 1));
  compile(net, Precision::kFp32, kHopper, "team 512");
}

TEST_F(CudaCompile, EachScalarOp) {
  for (const DType type : {DType::kFp32, DType::kFp64, DType::kInt8, DType::kUint64, DType::kBool}) {
    Net net;
    const ir::Value other = net.input({1}, type);
    ir::Value x = net.input({1}, type);
    for (int number = 0; number < static_cast<int>(ir::ScalarOp::kEqual); ++number) {
      const auto op = static_cast<ir::ScalarOp>(number);
      if (accepts(op, type)) x = arity(op) == 1 ? net.apply(op, {x}) : net.apply(op, {x, other});
    }
    net.output(x);
    compile(net, Precision::kFp32, kAmpere, "");
  }
}

TEST_F(CudaCompile, ConversionsOfCompactTypes) {
  Net net;
  const ir::Value scale = net.input({1}, DType::kFp16);
  const ir::Value codes = net.node(ir::Quantize{DType::kFp8E5M2}, {net.input({64}, DType::kFp16), scale});
  const ir::Value halves = net.node(ir::Bitcast{DType::kFp16}, {net.input({64}, DType::kInt16)});
  net.output(net.add(net.node(ir::Dequantize{}, {codes, scale}), halves));
  compile(net, Precision::kFp32, kAmpere, "");
}

TEST_F(CudaCompile, PortableProductInEachPrecision) {
  const Net conv = residual_conv({1, 20, 14, 14}, 70, same(3));
  for (const Precision precision : {Precision::kFp32, Precision::kTf32, Precision::kFp16}) {
    compile(conv, precision, kAmpere, "portable");
  }
}

TEST_F(CudaCompile, Stem) {
  const Net stem = residual_conv({1, 3, 64, 64}, 64, same(7, 2));
  for (const Precision precision : {Precision::kTf32, Precision::kFp16})
    compile(stem, precision, kAmpere, "stem");
  compile(stem, Precision::kFp16, kTuring, "stem");
}

TEST_F(CudaCompile, HopperProducts) {
  compile(residual_conv({1, 512, 7, 7}, 512, same(3)), Precision::kFp16, kHopper, "split");
  compile(residual_conv({32, 64, 56, 56}, 256, same(1)), Precision::kTf32, kHopper, "persistent");
}

TEST_F(CudaCompile, HopperProductOfTwoDynamicInputs) {
  Net net;
  const ir::Dim length = net.size("length", {100});
  net.output(net.matmul(net.input({4, length, 64}), net.input({4, 64, length})));
  compile(net, Precision::kFp16, kHopper, "hopper");
}

TEST_F(CudaCompile, HopperProductsInTurnsAndPairs) {
  compile(residual_conv({32, 768, 14, 14}, 3072, same(1)), Precision::kBf16, kHopper, "in turns paired");
}

// Each has the least registers to spare for its number of threads.
TEST_F(CudaCompile, TheWidestHopperTiles) {
  const Net conv = residual_conv({32, 256, 14, 14}, 3072, same(3));
  for (const int rows : {64, 128, 192, 256}) {
    std::string widest;
    for (const Recipe& recipe : recipes_for(conv, Precision::kFp16, kHopper)) {
      if (recipe.tactic.name.starts_with(fmt::format("hopper {}x", rows))) widest = recipe.tactic.name;
    }
    compile(conv, Precision::kFp16, kHopper, widest);
  }
}

TEST_F(CudaCompile, PortableProductInSlicesAndGroups) {
  compile(residual_conv({1, 256, 7, 7}, 256, same(3), 4), Precision::kBf16, kAmpere, "slices");
}

TEST_F(CudaCompile, AttentionInEachTier) {
  Net net;
  const ir::Dim length = net.size("length", {200});
  const auto mask = [&](ir::Value scores) { return hide_future(net, scores, 0, -1e4); };
  net.output(net.relu(attend(net, {2, length, length, 4, 2, 40, 40}, mask)));
  for (const char* family : {"plain attention", "portable attention"})
    compile(net, Precision::kFp16, kTuring, family);
  for (const Precision precision : {Precision::kTf32, Precision::kFp16})
    compile(net, precision, kAmpere, "portable attention");
  compile(net, Precision::kBf16, kHopper, "hopper attention");
}

TEST_F(CudaCompile, NormsKeepTheirRowsInRegisters) {
  Net net;
  net.output(layer_norm(net, net.input({128, 768})));
  for (const char* team : {"row lanes 4 team 32", "row lanes 4 team 128"})
    compile(net, Precision::kFp16, kHopper, team);
}

TEST_F(CudaCompile, Depthwise) {
  for (const Card& card : {kTuring, kHopper})
    compile(residual_conv({1, 36, 14, 14}, 36, same(5, 2), 36), Precision::kFp16, card, "depthwise");
}

TEST_F(CudaCompile, WindowPairs) {
  Net stem;
  stem.output(stem.pool(stem.relu(stem.conv(stem.input({1, 3, 64, 64}), 64, same(7, 2))), ir::PoolKind::kMax,
                        same(3, 2)));
  compile(stem, Precision::kFp16, kTuring, "window pair", 2);
  Net block;
  block.output(
      block.depthwise(block.silu(block.bias(block.conv(block.input({1, 24, 14, 14}), 144))), same(5)));
  compile(block, Precision::kBf16, kAmpere, "window pair", 2);
}

TEST_F(CudaCompile, SqueezeAndExcite) {
  Net net;
  const ir::Value x = net.conv(net.input({2, 8, 7, 7}), 480);
  const ir::Value hidden = net.relu(net.bias(net.conv(net.reduce(x, ir::ReduceKind::kMean, {2, 3}), 20)));
  const ir::Value gated = net.mul(x, net.apply(ir::ScalarOp::kSigmoid, {net.conv(hidden, 480)}));
  net.output(net.transpose(gated, {0, 2, 3, 1}));
  compile(net, Precision::kFp16, kHopper, "excite cluster 8", 4);
  compile(net, Precision::kTf32, kAmpere, "excite cluster 1", 4);
}

TEST_F(CudaCompile, RowRoutines) {
  const auto compile_op = [](const ir::Op& op, const std::vector<ir::TensorType>& operands,
                             std::initializer_list<const char*> families) {
    Net net;
    std::vector<ir::Value> inputs;
    for (const ir::TensorType& operand : operands) inputs.push_back(net.input(operand.shape, operand.dtype));
    net.output(net.node(op, inputs));
    for (const char* family : families) compile(net, Precision::kFp32, kHopper, family);
  };
  const ir::TensorType matrix{DType::kFp32, {3, 900}};
  const ir::TensorType list{DType::kInt64, {3}};
  compile_op(ir::Cumulate{}, {matrix}, {"cumulate team 256"});
  compile_op(ir::Sort{900, true}, {matrix}, {"ranks", "network"});
  compile_op(ir::Scatter{}, {matrix, matrix, list, list}, {"scatter"});
  compile_op(ir::Scatter{ir::ScatterKind::kMax}, {matrix, matrix, list, list}, {"scatter"});
  compile_op(ir::Suppress{}, {{DType::kFp32, {9, 4}}, {DType::kBool, {9}}, {DType::kFp32}, {DType::kInt64}},
             {"suppress"});
  const ir::TensorType scalar{DType::kFp32};
  compile_op(
      ir::PickBoxes{900, false, 0.6},
      {{DType::kFp32, {2, 9, 1, 4}}, {DType::kFp32, {2, 9, 3}}, {DType::kInt32, {2, 9}}, scalar, scalar},
      {"pick boxes"});
}

TEST_F(CudaCompile, EachRecurrentCell) {
  for (const ir::Cell cell : {ir::Cell::kSimple, ir::Cell::kGru, ir::Cell::kGruLateReset, ir::Cell::kLstm}) {
    const ir::Recurrence op{cell};
    Net net;
    net.output(net.node(
        op, {net.input({5, 2, 1, 8 * op.gates()}), net.weights({1, 8, 8 * op.gates()}),
             net.input({op.states(), 2, 1, 8}), net.weights({1, 3, 8}), net.input({2}, DType::kInt64)}));
    compile(net, Precision::kFp32, kHopper, "recurrence");
  }
}

TEST_F(CudaCompile, ACellWithFewerUnitsThanItsTeam) {
  Net net;
  net.output(net.node(ir::Recurrence{ir::Cell::kLstm},
                      {net.input({net.size("steps", {5}), 1, 2, 12}), net.weights({2, 3, 12}),
                       net.input({2, 1, 2, 3}), net.weights({2, 3, 3}), net.input({1}, DType::kInt64)}));
  for (const Recipe& recipe : recipes_for(net, Precision::kFp32, kHopper))
    compile(net, Precision::kFp32, kHopper, recipe.tactic.name);
}

TEST_F(CudaCompile, AnErrorCarriesTheCompilersMessage) {
  EXPECT_THAT([] { backends::cuda::compile_kernel("int broken = undeclared;", kHopper); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("undeclared")));
}

TEST_F(CudaCompile, CodesAtTheEndOfAChain) {
  Net stem;
  const ir::Value x =
      stem.pool(stem.conv(stem.input({1, 3, 64, 64}), 64, same(7, 2)), ir::PoolKind::kMax, same(3, 2));
  const ir::Value step = stem.node(ir::Constant{ir::Tensor::from<float>(DType::kFp32, {1, 1, 1, 1}, {0.1F})});
  stem.output(stem.node(ir::Quantize{DType::kUint8}, {x, step}));
  compile(stem, Precision::kFp16, kHopper, "window pair", 2);
}

TEST_F(CudaCompile, CodesInEachTier) {
  for (const DType type : {DType::kInt8, DType::kUint8, DType::kFp8E4M3Fn}) {
    const Net layer = conv_of_codes({8, 128, 28, 28}, 128, type);
    compile(layer, Precision::kFp16, kHopper, "hopper");
    compile(layer, Precision::kFp16, is_integer(type) ? kAmpere : card_named("sm_89"), "portable");
    compile(conv_of_codes({1, 64, 28, 28}, 64, type, 64), Precision::kFp16, kHopper, "depthwise");
  }
  const Net small = conv_of_codes({1, 512, 7, 7}, 512, DType::kUint8);
  compile(small, Precision::kFp16, kHopper, "split");
  compile(small, Precision::kFp16, kAmpere, "slices");
  compile(conv_of_codes({1, 8, 7, 7}, 8, DType::kFp8E4M3Fn), Precision::kFp16, kTuring, "plain");
}

}  // namespace
}  // namespace tenon::test
