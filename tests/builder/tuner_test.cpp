#include <gmock/gmock.h>

#include <cstdlib>

#include "base/archive.h"
#include "builder/building.h"
#include "builder/contest.h"
#include "support/variables.h"

namespace tenon::builder {
namespace {

using backends::Tactic;

constexpr const char* kPacked = "portable packed product";

class Tuning : public BuilderTest {
 protected:
  Tuning() { net.output(net.relu(net.linear(net.input({24, 64}), 48))); }

  Strings chosen() { return build_steps(&runtime::TunedKernel::tactic); }

  // Adds the tactic "rigged", and makes it and the packed product the whole shortlist, in that order.
  void offer(const std::function<Tactic(const ir::Task&)>& make) {
    compiler.rig = [make](const ir::Task& task, Tactics& tactics) {
      tactics.front().estimated_seconds = 1;
      tactics.back().estimated_seconds = 2e-3;
      tactics.push_back(make(task));
      tactics.back().name = "rigged";
      tactics.back().estimated_seconds = 1e-3;
    };
  }

  void expect_dropped(std::string_view reason) {
    options.strict = true;
    EXPECT_TRUE(fails(ErrorKind::kCheckFailed, [&] { build(); }, {"'rigged'", "'matmul_1'", reason}));
    options.strict = false;
    EXPECT_EQ(chosen(), Strings{kPacked});
    EXPECT_TRUE(warned_once(reason));
    options.strict = true;
    EXPECT_TRUE(fails(ErrorKind::kCheckFailed, [&] { build(); }, {reason})) << "the cache hid the fault";
  }

  // On Windows the dying process is no fork, and must be told which cache is this one's.
  void let_two_builds_die() {
    constexpr const char* kVariable = "TENON_TEST_CACHE";
    const std::string folder = environment_variable(kVariable).value_or(cache.path().string());
    const ScopedVariable told(kVariable, folder);
    Workshop doomed = workshop();
    doomed.cache_dir = folder;
    for (int builds = 0; builds < 2; ++builds)
      EXPECT_EXIT(builder::build(net.graph, options, doomed), testing::ExitedWithCode(70), "");
  }

  Tactic packed(const ir::Task& task) const { return compiler.honest_tactics(task).back(); }
};

TEST(Effort, ShortlistsShrinkWithManyGroupsButNeverVanish) {
  const auto shortlisted = [](int level, size_t groups) {
    Effort effort = Effort::of({.effort = level});
    effort.share_among(groups);
    return effort.shortlisted;
  };
  EXPECT_EQ(shortlisted(2, 0), 9);
  EXPECT_EQ(shortlisted(2, 45), 9);
  EXPECT_EQ(shortlisted(2, 60), 6);
  EXPECT_EQ(shortlisted(2, 5000), 5);
  EXPECT_EQ(shortlisted(0, 5000), 1);
}

TEST_F(Tuning, AnAbsentCardGetsTheBestTacticThatDoesNotSpill) {
  const Built local = build();
  Workshop elsewhere = workshop();
  elsewhere.absent = {.name = "absent", .target = "card", .memory = Memory::kCuda};
  const auto chosen_if_spilling = [&](int spilling, int broken = -1) {
    compiler.rig = [&](const ir::Task& task, Tactics& tactics) {
      for (Tactic& tactic : tactics) tactic.estimated_seconds = 1;
      for (int rank = 0; rank < 3; ++rank) {
        Tactic tactic = packed(task);
        tactic.name = fmt::format("rank {}", rank);
        tactic.estimated_seconds = 1e-3 + rank * 1e-5;
        tactic.compile = [compile = tactic.compile, spills = rank < spilling, is_broken = rank == broken] {
          if (is_broken) throw check_failed("it does not compile");
          backends::Kernel kernel = compile();
          kernel.spills = spills;
          return kernel;
        };
        tactics.push_back(tactic);
      }
    };
    compiler.compiles = 0;
    const runtime::CompiledPart part = build_for_absent(net.graph, options, local, elsewhere);
    const auto compiled = from_archive<runtime::Compiled>(part.archive);
    return std::pair(compiled.plan.steps.front().kernels.front().tactic, compiler.compiles.load());
  };
  EXPECT_THAT(chosen_if_spilling(0), testing::Pair("rank 0", 1));
  EXPECT_THAT(chosen_if_spilling(1), testing::Pair("rank 1", 2));
  EXPECT_THAT(transcript.notes, testing::IsEmpty());
  EXPECT_THAT(chosen_if_spilling(3), testing::Pair("rank 0", 3));
  EXPECT_THAT(
      transcript.notes,
      testing::ElementsAre(testing::MatchesRegex("on card, the tactic 'rank 0' for .* spills registers")));
  EXPECT_EQ(chosen_if_spilling(1, /*broken=*/1).first, "rank 2");
  EXPECT_TRUE(warned_once("it does not compile"));
  EXPECT_EQ(chosen_if_spilling(3, /*broken=*/1).first, "rank 0");
}

TEST_F(Tuning, ATacticThatIsSlightlyWrongIsDropped) {
  offer([&](const ir::Task& task) { return packed(scaled(task, 1.001)); });
  expect_dropped("relative error");
}

TEST_F(Tuning, ATacticThatSkipsARowIsDropped) {
  offer([&](ir::Task task) {
    task.region.loops[0] = 23;
    return packed(task);
  });
  expect_dropped("48 of 1152 elements are wrong");
}

TEST_F(Tuning, ATacticThatWritesPastItsOutputIsDropped) {
  offer([&](ir::Task task) {
    task.region.store_offset += 1;
    return packed(task);
  });
  expect_dropped("writes outside its output");
}

TEST_F(Tuning, ATacticThatDoesNotCompileIsDropped) {
  offer([&](const ir::Task& task) {
    Tactic tactic = packed(task);
    tactic.compile = []() -> backends::Kernel { throw Error(ErrorKind::kCheckFailed, "out of registers"); };
    return tactic;
  });
  expect_dropped("out of registers");
}

TEST_F(Tuning, ATacticThatDoesNotLoadIsDropped) {
  offer([&](const ir::Task& task) {
    Tactic tactic = packed(task);
    tactic.compile = [] { return backends::Kernel(); };
    return tactic;
  });
  expect_dropped("");
}

TEST_F(Tuning, ThePlainTacticRemainsWhenAllOthersAreDropped) {
  offer([&](const ir::Task& task) { return packed(scaled(task, 2)); });
  options.effort = 0;
  EXPECT_EQ(chosen(), Strings{"plain"});
  EXPECT_TRUE(warned_once("dropped the tactic 'rigged'"));
}

TEST_F(Tuning, TimingOverrulesAnEstimateButNotAtEffortZero) {
  net.output(net.linear(net.input({128, 512}), 128));
  offer([&](const ir::Task& task) { return compiler.honest_tactics(task).front(); });
  EXPECT_EQ(chosen().back(), kPacked);
  options.effort = 0;
  EXPECT_EQ(chosen().back(), "rigged");
}

TEST_F(Tuning, ATierIsUsedWhereverItCanRun) {
  net.output(net.relu(net.input({5})));
  options.tier = Tier::kPlain;
  EXPECT_EQ(chosen(), (Strings{"plain", "plain"}));
  options.tier = Tier::kHopper;
  EXPECT_EQ(chosen(), (Strings{kPacked, "plain"}));
}

TEST_F(Tuning, EqualTasksAreCompiledOnce) {
  for (int copy = 0; copy < 3; ++copy) net.output(net.relu(net.linear(net.input({24, 64}), 48)));
  options.tier = Tier::kPortable;
  EXPECT_EQ(chosen(), Strings(4, kPacked));
  EXPECT_EQ(compiler.compiles, 2);  // The winner, and the plain tactic to check it against.
}

TEST_F(Tuning, ASecondBuildCompilesOnlyTheWinner) {
  offer([&](const ir::Task& task) { return packed(task); });
  const Strings first = chosen();
  EXPECT_EQ(compiler.compiles.exchange(0), 3);
  EXPECT_EQ(chosen(), first);
  EXPECT_EQ(compiler.compiles.exchange(0), 1);
  options.effort = 3;
  build();
  EXPECT_EQ(compiler.compiles, 3);
}

TEST_F(Tuning, ADamagedCacheIsTunedAgain) {
  options.tier = Tier::kPortable;
  build();
  for (const auto& entry : std::filesystem::directory_iterator(cache / "timings")) {
    std::filesystem::resize_file(entry, entry.file_size() - 1);
  }
  compiler.compiles = 0;
  EXPECT_EQ(chosen(), Strings{kPacked});
  EXPECT_EQ(compiler.compiles, 2);
}

TEST_F(Tuning, ACachedWinnerThatNoLongerCompilesIsDropped) {
  options.effort = 0;
  offer([&](const ir::Task& task) { return packed(task); });
  ASSERT_EQ(chosen(), Strings{"rigged"});
  offer([&](const ir::Task& task) {
    Tactic tactic = packed(task);
    tactic.compile = []() -> backends::Kernel { throw Error(ErrorKind::kCheckFailed, "out of registers"); };
    return tactic;
  });
  EXPECT_EQ(chosen(), Strings{"plain"});
  EXPECT_TRUE(warned_once("out of registers"));
}

TEST_F(Tuning, ATacticThatHasEndedTwoBuildsIsAvoided) {
  offer([&](const ir::Task& task) {
    Tactic tactic = packed(task);
    tactic.packing = {"fatal", [](const ir::Tensor&) -> Bytes { std::_Exit(70); }};
    return tactic;
  });
  let_two_builds_die();
  EXPECT_EQ(chosen(), Strings{kPacked});
  EXPECT_TRUE(warned_once("skipping the tactic 'rigged'"));
}

// With an estimate far below all others, it must not take them off the shortlist with it.
TEST_F(Tuning, AnAvoidedTacticLeavesRoomForTheNextBest) {
  compiler.rig = [](const ir::Task&, Tactics& tactics) {
    tactics.push_back(tactics.back());
    tactics.back().name = "rigged";
    tactics.back().estimated_seconds = 1e-12;
    tactics.back().packing = {"fatal", [](const ir::Tensor&) -> Bytes { std::_Exit(70); }};
  };
  let_two_builds_die();
  EXPECT_EQ(chosen(), Strings{kPacked});
}

TEST_F(Tuning, AFinishedBuildLeavesTheJournalEmpty) {
  offer([&](const ir::Task& task) { return packed(scaled(task, 2)); });
  build();
  EXPECT_TRUE(std::filesystem::is_empty(cache / "journal"));
}

}  // namespace
}  // namespace tenon::builder
