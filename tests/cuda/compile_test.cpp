// NVRTC needs no GPU, so a kernel that does not compile is found on any machine.

#include <gmock/gmock.h>

#include "backends/cuda/nvrtc.h"
#include "base/error.h"
#include "cuda/recipes.h"

namespace tenon::test {
namespace {

using backends::cuda::Card;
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

  // Compiles the recipe with the best estimate among those whose names hold `family`.
  static void compile(const Net& net, Precision precision, const Card& card, const std::string& family) {
    std::vector<Recipe> recipes = recipes_for(net, precision, card);
    std::erase_if(recipes,
                  [&](const Recipe& recipe) { return recipe.tactic.name.find(family) == std::string::npos; });
    ASSERT_FALSE(recipes.empty()) << family << " is not offered in " << name_of(precision);
    const Recipe& best = *std::ranges::min_element(
        recipes, {}, [](const Recipe& recipe) { return recipe.tactic.estimated_seconds; });
    const std::string source = best.write().text;
    EXPECT_NO_THROW(
        EXPECT_THAT(std::string(compile_to_cubin(source, card).text()), testing::StartsWith("\177ELF")))
        << best.tactic.name << "\n"
        << source;
  }
};

TEST_F(CudaCompile, PlainTierOnEachGeneration) {
  const Net depthwise = residual_conv({1, 36, 14, 14}, 36, same(5), 36);
  for (const Card& card : {kTuring, kAmpere, kHopper}) compile(depthwise, Precision::kFp16, card, "team 8");
}

TEST_F(CudaCompile, RowsSharedByAWholeBlock) {
  Net net;
  net.output(net.softmax(net.gather(net.input({9, 4000}), net.input({3}, DType::kInt32), 0), 1));
  compile(net, Precision::kFp32, kHopper, "team 512");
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

TEST_F(CudaCompile, AnErrorCarriesTheCompilersMessage) {
  EXPECT_THAT([] { backends::cuda::compile_to_cubin("int broken = undeclared;", kHopper); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("undeclared")));
}

}  // namespace
}  // namespace tenon::test
