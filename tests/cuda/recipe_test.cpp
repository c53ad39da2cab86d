#include <gmock/gmock.h>

#include <set>

#include "backends/cuda/arguments.h"
#include "backends/cuda/product.h"
#include "cuda/recipes.h"

namespace tenon::test {
namespace {

using backends::cuda::Card;
using backends::cuda::card_named;
using backends::cuda::Recipe;
using testing::ElementsAre;
using testing::HasSubstr;

std::set<Tier> tiers_for(const Net& net, Precision precision, const Card& card) {
  std::set<Tier> tiers;
  for (const Recipe& recipe : recipes_for(net, precision, card)) tiers.insert(recipe.tactic.tier);
  return tiers;
}

TEST(CudaRecipes, EachCardGetsTheTiersThatItCanRun) {
  const Net conv = residual_conv({1, 64, 14, 14}, 64, same(3));
  EXPECT_THAT(tiers_for(conv, Precision::kFp16, card_named("sm_70")), ElementsAre(Tier::kPlain));
  EXPECT_THAT(tiers_for(conv, Precision::kBf16, kTuring), ElementsAre(Tier::kPlain));
  for (const Precision precision : {Precision::kFp16, Precision::kTf32, Precision::kFp32})
    EXPECT_THAT(tiers_for(conv, precision, kTuring), ElementsAre(Tier::kPlain, Tier::kPortable));
  EXPECT_THAT(tiers_for(conv, Precision::kFp16, kAmpere), ElementsAre(Tier::kPlain, Tier::kPortable));
  EXPECT_THAT(tiers_for(conv, Precision::kFp16, kHopper),
              ElementsAre(Tier::kPlain, Tier::kPortable, Tier::kHopper));
}

TEST(CudaRecipes, ExactFp32NeverRunsOnWgmma) {
  EXPECT_THAT(tiers_for(residual_conv({1, 64, 14, 14}, 64, same(3)), Precision::kFp32, kHopper),
              ElementsAre(Tier::kPlain, Tier::kPortable));
}

TEST(CudaRecipes, WindowsBeyondTheCopyEngineStayPortable) {
  for (const Sliding& sliding : {same(3, 9), Sliding{.kernel = {3}, .dilations = {130}, .before = {130}}}) {
    EXPECT_THAT(tiers_for(residual_conv({1, 64, 40, 40}, 64, sliding), Precision::kFp16, kHopper),
                ElementsAre(Tier::kPlain, Tier::kPortable));
  }
}

TEST(CudaRecipes, AHopperStandsInForOlderCards) {
  for (const Card& older : {kTuring, kAmpere}) {
    const Card card = kHopper.standing_in_for(older);
    EXPECT_THAT(tiers_for(residual_conv({1, 64, 14, 14}, 64, same(3)), Precision::kFp16, card),
                ElementsAre(Tier::kPlain, Tier::kPortable));
    EXPECT_FALSE(card.has_clusters() || card.has_dependent_launch() || card.allows_libraries());
    EXPECT_EQ(card.shared_bytes_for(2), older.shared_bytes_for(2));
    EXPECT_EQ(card.multiprocessors, kHopper.multiprocessors);
    EXPECT_EQ(card.architecture(), fmt::format("compute_{}", older.capability));
  }
}

TEST(CudaRecipes, AStandInGainsNothing) {
  const Card card = kTuring.standing_in_for(kAmpere);
  EXPECT_EQ(card.architecture(), "compute_75");
  EXPECT_EQ(card.shared_bytes, kTuring.shared_bytes);
}

TEST(CudaRecipes, SharedMemoryIsReservedFromAmpereOn) {
  EXPECT_EQ(kTuring.residents_with(32 << 10), 2);
  EXPECT_EQ(kTuring.shared_bytes_for(4), 16 << 10);
  EXPECT_GE(kTuring.residents_with(0), 16);
  EXPECT_EQ(kAmpere.residents_with(50 << 10), 1);
  EXPECT_EQ(kAmpere.shared_bytes_for(2), 49 << 10);
}

TEST(CudaRecipes, EveryLaunchFitsItsCard) {
  for (uint32_t seed = 0; seed < 12; ++seed) {
    Net dice(seed);
    const int64_t side = dice.between(1, 60);
    const Net conv = residual_conv({dice.between(1, 32), dice.one_of({3, 24, 300}), side, side},
                                   dice.between(1, 300), same(dice.one_of({1, 3, 7}), dice.between(1, 2)));
    for (const Card& card : {kTuring, kAmpere, kHopper}) {
      for (const Recipe& recipe :
           recipes_for(conv, seed % 2 == 0 ? Precision::kFp16 : Precision::kTf32, card)) {
        SCOPED_TRACE(fmt::format("seed {}, {}", seed, recipe.tactic.name));
        const backends::cuda::Launch launch = recipe.write().launch;
        EXPECT_LE(launch.shared_bytes, card.shared_bytes);
        EXPECT_LE(launch.threads, 1024);
        EXPECT_GT(launch.blocks.constant(), 0);
        EXPECT_GT(recipe.tactic.estimated_seconds, 0);
      }
    }
  }
}

// Kernels call it before they wait for the steps that may still be writing anything else.
TEST(CudaRecipes, OnlyConstantsAreFetchedByColumn) {
  Net net;
  net.output(net.add(net.bias(net.depthwise(net.input({1, 32, 9, 9}), same(3))), net.input({1, 32, 1, 1})));
  const std::string source = recipes_for(net, Precision::kFp16, kHopper).back().write().text;
  const size_t begin = source.find("Columns fetch");
  const std::string by_column = source.substr(begin, source.find("Elements fetch") - begin);
  EXPECT_THAT(by_column, HasSubstr("kConstant"));
  EXPECT_THAT(by_column, testing::Not(HasSubstr("kComputed")));
}

TEST(CudaRecipes, AlignedNeighboursMoveAsVectors) {
  Net net;
  net.output(net.concat({net.relu(net.input({5, 16})), net.input({5, 6})}, 1));
  const std::string source = recipes_for(net, Precision::kFp32, kHopper).back().write().text;
  EXPECT_THAT(source, HasSubstr("load_run<kComputed, kLanes, 16>"));
  // Rows of 22 floats start at multiples of 8 bytes only.
  EXPECT_THAT(source, HasSubstr("store_run<8>"));
}

TEST(CudaWeights, InterleavingGivesEachThreadEightNeighbours) {
  for (int quad_lane = 0; quad_lane < 4; ++quad_lane) {
    for (int lane = 0; lane < 8; ++lane) {
      const int held = 32 + lane / 2 * 8 + 2 * quad_lane + lane % 2;
      EXPECT_EQ(backends::cuda::interleaved(held), 32 + 8 * quad_lane + lane);
      EXPECT_EQ(backends::cuda::interleaved(backends::cuda::interleaved(held)), held);
    }
  }
}

TEST(CudaWeights, InterleavingCanGiveEachThreadSixteenNeighbours) {
  for (int quad_lane = 0; quad_lane < 4; ++quad_lane) {
    for (int lane = 0; lane < 16; ++lane)
      EXPECT_EQ(backends::cuda::interleaved(64 + 16 * quad_lane + lane, 16),
                64 + lane / 2 * 8 + 2 * quad_lane + lane % 2);
  }
}

TEST(CudaArguments, AreLaidOutAsAStruct) {
  namespace argument = backends::cuda::argument;
  struct Expected {
    int32_t doubled;
    std::byte* pointer;
    uint32_t code;
    int64_t negated;
  };
  std::byte target{};
  const ir::Dim size = ir::Dim::symbol(0);
  const backends::cuda::Launch launch{.arguments = {argument::Integer{size * 2}, argument::Pointer{1},
                                                    argument::FaultCode{}, argument::Integer{-size, 8}}};
  const auto packed = pack_arguments(launch, {.operands = {nullptr, &target}, .fault_code = 7}, {21},
                                     backends::StreamUse::kRunning);
  Expected found{};
  std::memcpy(&found, packed.data(), sizeof found);
  EXPECT_EQ(std::tuple(found.doubled, found.pointer, found.code, found.negated),
            std::tuple(42, &target, 7U, -21));
}

}  // namespace
}  // namespace tenon::test
