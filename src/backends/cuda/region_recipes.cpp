// The plain tier: any task as a generated loop nest.

#include <algorithm>
#include <cmath>

#include "backends/cuda/body_writer.h"
#include "backends/cuda/recipe.h"

namespace tenon::backends::cuda {
namespace {

constexpr int kRegionThreads = 128;
constexpr int kMaxLanes = 8;

struct Mapping {
  int lanes = 1;  // Neighbouring outputs for each thread.
  int team = 1;   // Threads for each row: part of a warp, or a whole block.

  int threads() const { return std::max(kRegionThreads, team); }
};

KernelSource write_kernel(const ir::Task& task, const LanedRegion& laned, Mapping mapping) {
  KernelWriter kernel(task);
  kernel.include("region.cuh");
  const ir::Dim items = ir::product(laned.thread_loops());
  const int items_per_block = mapping.threads() / mapping.team;
  std::string head = fmt::format(R"(  constexpr int kLanes = {};
  let_later_steps_start();
  const Index item = Index(blockIdx.x) * {} + threadIdx.x / {};
  if (item >= Index({})) return;
)",
                                 mapping.lanes, items_per_block, mapping.team, kernel.size(items));
  head += fmt::format("  {}\n  wait_for_earlier_steps();\n",
                      write_unflatten(kernel, "item", 0, laned.thread_loops()));
  BodyWriter body(kernel, laned, mapping.team);
  body.store();
  return std::move(kernel).finish({"region", ceil_div(items, items_per_block), mapping.threads()}, {},
                                  head + body.text());
}

double estimate(const Request& request, const LanedRegion& laned, Mapping mapping) {
  constexpr double kLoadInstructions = 6;
  constexpr double kLoadLatency = 400;
  constexpr double kLoadsInFlight = 6;
  const ir::Region& region = laned.region();
  double instructions = 0;
  for (int position = 0; position < std::ssize(region.body); ++position) {
    const bool is_load = region.body[position].as<ir::scalar::Load>() != nullptr;
    const bool is_repeated = laned.varies_by_lane(position) && !laned.loaded_run(position, *request.task);
    instructions += (is_load ? kLoadInstructions : 1) * (is_repeated ? mapping.lanes : 1);
  }
  const double rounds = std::ceil(request.typically(ir::product(region.row)) / mapping.team);
  const double overhead = 20 + 4 * mapping.lanes * std::log2(mapping.team);
  const double per_thread = overhead + rounds * instructions;
  const double warps = request.typically(ir::product(laned.thread_loops())) * mapping.team / 32;
  const double throughput = warps * per_thread / (2.0 * request.card.multiprocessors);
  const double latency = 2 * per_thread + kLoadLatency * std::ceil(rounds / kLoadsInFlight);
  return seconds_for(std::hypot(throughput, latency, request.memory_cycles()));
}

std::vector<int> lane_counts(const Request& request, const ir::Region& nest) {
  const int widest = std::min(kMaxLanes, ir::kRowAlignment / size_of(request.task->output().dtype));
  std::vector<int> counts{1};
  for (const int lanes : {widest / 4, widest}) {
    if (lanes > 1 && lanes <= request.typically(nest.loops.back())) counts.push_back(lanes);
  }
  return counts;
}

std::vector<int> team_sizes(const Request& request, const ir::Region& nest) {
  const double row = request.typically(ir::product(nest.row));
  std::vector<int> sizes{1};
  for (const int team : {8, 32, 512}) {
    if (row >= 1.5 * team) sizes.push_back(team);
  }
  return sizes;
}

}  // namespace

std::vector<Recipe> region_recipes(const Request& request) {
  const ir::Region nest = as_loop_nest(*request.task);
  std::vector<Recipe> recipes;
  for (const int lanes : lane_counts(request, nest)) {
    const auto laned = std::make_shared<LanedRegion>(nest, lanes);
    for (const int team : team_sizes(request, nest)) {
      const Mapping mapping{lanes, team};
      recipes.push_back(
          {{fmt::format("plain lanes {} team {}", lanes, team), Tier::kPlain,
            estimate(request, *laned, mapping)},
           [task = request.task, laned, mapping] { return write_kernel(*task, *laned, mapping); }});
    }
  }
  return recipes;
}

}  // namespace tenon::backends::cuda
