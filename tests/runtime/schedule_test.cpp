#include "runtime/schedule.h"

#include <algorithm>
#include <array>
#include <random>

#include "runtime/toy.h"
#include "support/failures.h"

namespace tenon::runtime {
namespace {

using toy::add_layer;

constexpr double kLargestArena = 1.3;  // Relative to the live bytes.

// The tensors of a ResNet-50 whose additions are fused, at a batch of symbol 0.
Plan residual_network() {
  const ir::Dim batch = ir::Dim::symbol(0);
  Plan plan;
  Location x = add_layer(plan, {toy::input(0)}, batch * 112 * 112 * 64);
  x = add_layer(plan, {x}, batch * 56 * 56 * 64);
  int64_t side = 56, width = 64;
  for (const int blocks : {3, 4, 6, 3}) {
    for (int block = 0; block < blocks; ++block) {
      Location branch = add_layer(plan, {x}, batch * side * side * width);
      if (block == 0 && width > 64) side /= 2;
      branch = add_layer(plan, {branch}, batch * side * side * width);
      if (block == 0) x = add_layer(plan, {x}, batch * side * side * width * 4);
      x = add_layer(plan, {branch, x}, batch * side * side * width * 4);
    }
    width *= 2;
  }
  plan.outputs.resize(1);
  toy::add_step(plan, {add_layer(plan, {x}, batch * 2048), toy::output(0)}, batch * 1000);
  return plan;
}

// Mostly short edges, with some long skips, and some buffers that two steps write, as for a concat.
Plan random_network(uint32_t seed) {
  std::mt19937 random(seed);
  Plan plan;
  std::vector<Location> values{toy::input(0)};
  const auto pick = [&] {
    const size_t reach = random() % 10 == 0 ? values.size() : std::min<size_t>(values.size(), 4);
    return values[values.size() - 1 - random() % reach];
  };
  for (size_t layers = 5 + random() % 100; layers > 0; --layers) {
    const int64_t elements = static_cast<int64_t>(1 + random() % 7) << (8 + random() % 6);
    std::vector<Location> operands{pick()};
    while (random() % 3 == 0) operands.push_back(pick());
    const Location result = add_layer(plan, operands, elements);
    if (random() % 6 == 0) toy::add_step(plan, {pick(), result}, elements);
    values.push_back(result);
  }
  return plan;
}

// Checks the placement and the live bytes step by step, with no help from the planner or the verifier.
void expect_sound_and_tight(const Plan& plan, const ir::Bindings& bindings) {
  const Schedule schedule = make_schedule(plan, bindings);
  verify(schedule, plan, bindings);
  std::vector<int> first(plan.arena_buffers.size(), INT32_MAX), last(plan.arena_buffers.size(), -1);
  for (int step = 0; step < std::ssize(plan.steps); ++step) {
    for (const Location& operand : plan.steps[step].operands) {
      if (operand.space != Location::Space::kArena) continue;
      first[operand.buffer] = std::min(first[operand.buffer], step);
      last[operand.buffer] = step;
    }
  }
  int64_t most_alive = 0;
  for (int step = 0; step < std::ssize(plan.steps); ++step) {
    std::map<int64_t, int64_t> sizes;  // By offset.
    for (size_t buffer = 0; buffer < first.size(); ++buffer) {
      if (step < first[buffer] || step > last[buffer]) continue;
      ASSERT_TRUE(
          sizes.emplace(schedule.offsets[buffer], plan.arena_buffers[buffer].evaluate(bindings)).second);
    }
    int64_t end = 0, alive = 0;
    for (const auto& [offset, bytes] : sizes) {
      ASSERT_GE(offset, end);
      end = offset + bytes;
      alive += round_up(bytes, kBufferAlignment);
    }
    ASSERT_LE(end, schedule.arena_bytes);
    most_alive = std::max(most_alive, alive);
  }
  EXPECT_EQ(schedule.live_bytes, most_alive);
  EXPECT_LE(schedule.arena_bytes, kLargestArena * most_alive);
}

bool is_rejected(const Schedule& schedule, const Plan& plan, std::string_view reason) {
  return fails(ErrorKind::kCheckFailed, [&] { verify(schedule, plan, {}); }, {reason});
}

// Steps 1 and 2 both read step 0, and step 3 joins them.
Plan diamond() {
  Plan plan;
  const Location top = add_layer(plan, {toy::input(0)}, 64);
  const Location left = add_layer(plan, {top}, 64);
  add_layer(plan, {left, add_layer(plan, {top}, 64)}, 64);
  return plan;
}

std::vector<std::vector<int>> edges_of(const Schedule& schedule) {
  std::vector<std::vector<int>> edges;
  for (const Schedule::Entry& entry : schedule.entries) edges.push_back(entry.after);
  return edges;
}

TEST(MemoryPlanner, PacksAResidualNetworkTightly) {
  for (const int64_t batch : {1, 3, 32}) expect_sound_and_tight(residual_network(), {batch});
}

TEST(MemoryPlanner, PacksRandomNetworksTightly) {
  for (uint32_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    expect_sound_and_tight(random_network(seed), {});
  }
}

TEST(Schedule, LetsBranchesRunSideBySide) {
  EXPECT_EQ(edges_of(make_schedule(diamond(), {})), (std::vector<std::vector<int>>{{}, {0}, {0}, {1, 2}}));
}

TEST(Schedule, ChainsTheStepsOfASerialPlan) {
  Plan plan = diamond();
  plan.runs_branches_side_by_side = false;
  EXPECT_EQ(edges_of(make_schedule(plan, {})), (std::vector<std::vector<int>>{{}, {0}, {1}, {2}}));
  EXPECT_TRUE(is_rejected(make_schedule(diamond(), {}), plan, "the plan is serial"));
}

TEST(Schedule, SkipsEmptySteps) {
  const Schedule schedule = make_schedule(residual_network(), {0});
  EXPECT_TRUE(schedule.entries.empty());
  EXPECT_EQ(schedule.arena_bytes, 0);
}

// No edge is implied by others, so each guards data or reused memory.
TEST(ScheduleVerifier, CatchesEveryMissingEdge) {
  int for_reuse = 0;
  for (uint32_t seed = 0; seed < 10; ++seed) {
    const Plan plan = random_network(seed);
    const Schedule sound = make_schedule(plan, {});
    for (size_t entry = 0; entry < sound.entries.size(); ++entry) {
      for (const int earlier : sound.entries[entry].after) {
        Schedule broken = sound;
        std::erase(broken.entries[entry].after, earlier);
        ASSERT_TRUE(is_rejected(broken, plan, "has a race")) << seed << ": " << earlier << " to " << entry;
        for_reuse += is_rejected(broken, plan, "reuses its memory") ? 1 : 0;
      }
    }
  }
  EXPECT_GT(for_reuse, 0);
}

TEST(ScheduleVerifier, CatchesBadPlacements) {
  const Plan plan = diamond();
  const Schedule sound = make_schedule(plan, {});
  Schedule shared = sound, misaligned = sound, outside = sound, short_of_a_step = sound;
  shared.offsets[1] = shared.offsets[2];
  misaligned.offsets[0] += 16;
  --outside.arena_bytes;
  short_of_a_step.entries.pop_back();
  EXPECT_TRUE(is_rejected(shared, plan, "step 2 does not wait for step"));
  EXPECT_TRUE(is_rejected(misaligned, plan, "misaligned"));
  EXPECT_TRUE(is_rejected(outside, plan, "outside the arena"));
  EXPECT_TRUE(is_rejected(short_of_a_step, plan, "4 non-empty steps"));
}

}  // namespace
}  // namespace tenon::runtime
