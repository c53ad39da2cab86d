// A shallow convolution chained with a depthwise one or a max pool: kernels/window_pair.cuh.

#include <algorithm>
#include <cmath>

#include "backends/cuda/epilogue.h"
#include "backends/cuda/recipe.h"
#include "backends/cuda/stem.h"

namespace tenon::backends::cuda {
namespace {

// Beyond these, the first layer needs stages of its own, or the weights no longer fit.
constexpr int64_t kDeepestFeeder = 256;
constexpr int64_t kWidestStem = 128;
constexpr int64_t kMostPairedTaps = 49;
constexpr int kPairPixelBytes = 64;

struct WindowPair {
  Product first, second;
  bool has_stem = false, pools = false;

  int slices() const { return has_stem ? static_cast<int>(ceil_div(first.columns.constant(), 32)) : 1; }
};

struct PairTile {
  int height, width;              // Of a block's outputs.
  int block_height, block_width;  // Of one thread's.
  int threads = 128;
};

// Of the first layer's output, in shared memory.
struct Patch {
  int64_t height, width, line_bytes;

  Patch(const WindowPair& pair, const PairTile& tile)
      : height(pair.second.axes[1].span(tile.height)), width(pair.second.axes[0].span(tile.width)) {
    const int64_t step = tile.block_height * pair.second.axes[1].stride;
    line_bytes = round_up(width * kPairPixelBytes, 128) + (step % 2 != 0 ? 64 : step % 4 != 0 ? 32 : 16);
  }

  StemPatch stem(const WindowPair& pair) const { return {pair.first, 32 * pair.slices(), height, width}; }
  int64_t shared_bytes(const WindowPair& pair) const {
    return height * line_bytes + (pair.has_stem ? stem(pair).shared_bytes() : 0);
  }
};

std::optional<WindowPair> as_window_pair(const ir::Task& task) {
  if (task.stages.size() != 2 || task.stages[1].carried != 0) return std::nullopt;
  const ir::Task& feeding = task.stages[0];
  const ir::Task& sliding = task.stages[1];
  const bool pools = sliding.anchor_as<ir::Pool>() != nullptr;
  const std::optional<Product> first =
      feeding.anchor_as<ir::Conv>() != nullptr ? as_product(feeding) : std::nullopt;
  const std::optional<Product> second = pools ? as_max_pool(sliding) : as_depthwise(sliding);
  if (!first || !second || size_of(first->operand_type()) != 2 || first->groups > 1) return std::nullopt;

  const ir::View& between = sliding.operands[0];
  const ir::Shape unmoved{between.shape[0], first->columns, first->axes[1].output, first->axes[0].output};
  const auto is_constant = [](const ir::View& view) { return view.is_constant; };
  const bool is_plain = between.shape == unmoved && between.dtype == first->operand_type() &&
                        feeding.region.store_when.empty() &&
                        std::all_of(feeding.operands.begin() + 1, feeding.operands.end() - 1, is_constant) &&
                        !depends_on_row(feeding.region) && (pools || sliding.operands[1].is_constant);
  const bool is_shallow = feeding.is_stem() ? first->columns.constant() <= kWidestStem
                                            : first->is_pointwise() && first->depth.is_multiple_of(8) &&
                                                  first->depth.constant() <= kDeepestFeeder;
  if (!is_plain || !is_shallow || !first->columns.is_multiple_of(2) || second->taps() > kMostPairedTaps)
    return std::nullopt;
  // The first layer's pixels and channels must be the second's, not a rearrangement that has their shape.
  const ir::Shape index = feeding.region.loop_index();
  if (feeding.region.store_offset != index[0] * second->input_pitch + index[1]) return std::nullopt;
  return WindowPair{*first, *second, feeding.is_stem(), pools};
}

ir::Dim blocks_of(const ir::Task& task, const WindowPair& pair, const PairTile& tile) {
  return task.operands[0].shape[0] * ceil_div(pair.second.axes[1].output, tile.height) *
         ceil_div(pair.second.axes[0].output, tile.width) * ceil_div(pair.second.columns, 32 * pair.slices());
}

int residents_of(const Card& card, const WindowPair& pair, const PairTile& tile) {
  return std::min(card.residents_with(Patch(pair, tile).shared_bytes(pair)), 512 / tile.threads);
}

// Declares the type Feeder, and returns its members.
std::string write_feeder(KernelWriter& kernel, const WindowPair& pair, const PairTile& tile) {
  const std::string product = write_product(kernel, pair.first);
  if (pair.has_stem) {
    kernel.declare(Patch(pair, tile).stem(pair).declaration(tile.threads / 32));
    kernel.declare(
        fmt::format("using Feeder = StemFeeder<StemTile, {}>;", type_name(kernel.task().operands[0].dtype)));
    return fmt::format("{}, {}", product, write_stem_operands(kernel));
  }
  kernel.declare(
      fmt::format("using Feeder = PointwiseFeeder<{}, {}>;", math_name(pair.first.math), pair.first.depth));
  const std::string input = write_rows(kernel, 0, pair.first.input_pitch);
  return fmt::format("{}, {}, {}", product, input, write_rows(kernel, 1, pair.first.weight_pitch));
}

KernelSource write_kernel(const Request& request, const WindowPair& pair, const PairTile& tile) {
  const Patch patch(pair, tile);
  KernelWriter kernel(*request.task);
  kernel.include("window_pair.cuh");
  kernel.enter_stage(0);
  declare_epilogue(kernel, kInterleavedLanes, "First");
  const std::string feeder = write_feeder(kernel, pair, tile);
  kernel.enter_stage(1);
  declare_epilogue(kernel, 2, "Second");
  kernel.declare(fmt::format(R"(struct PairTile {{
  static constexpr Math kMath = {};
  static constexpr int kHeight = {}, kWidth = {}, kThreads = {}, kSlices = {}, kLineBytes = {};
  static constexpr bool kPools = {};
  {}
}};)",
                             math_name(pair.first.math), tile.height, tile.width, tile.threads, pair.slices(),
                             patch.line_bytes, pair.pools,
                             write_window_block(pair.second, tile.block_height, tile.block_width)));
  const std::string weights = pair.pools ? "{}" : write_rows(kernel, 1, pair.second.weight_pitch);
  const std::string body =
      fmt::format("  WindowPair<PairTile, Feeder>({{{}}}, {}).run({}, First{{a}}, Second{{a}});\n", feeder,
                  write_product(kernel, pair.second), weights);
  return std::move(kernel).finish({"window_pair", blocks_of(*request.task, pair, tile), tile.threads,
                                   static_cast<int>(patch.shared_bytes(pair))},
                                  {residents_of(request.card, pair, tile)}, body);
}

double estimate(const Request& request, const WindowPair& pair, const PairTile& tile) {
  const Patch patch(pair, tile);
  const auto& [x, y, unused] = pair.second.axes;
  const auto clipped = [&](int64_t size, const Product::Axis& axis) {
    return std::min(static_cast<double>(size), request.typically(axis.input));
  };
  const double passes = std::ceil(clipped(patch.height, y) * clipped(patch.width, x) / 32);
  const double depth =
      pair.has_stem ? 4.0 * static_cast<double>(pair.first.taps()) : request.typically(pair.first.depth);
  const double per_pass = 80 + 1.5 * depth + 32 * epilogue_instructions(request.task->stages[0]);
  const double windows = tile.block_height * tile.block_width;
  const double slides = std::ceil(tile.height * tile.width / windows / 2);
  const double per_slide =
      3.0 * static_cast<double>(y.span(tile.block_height) * x.span(tile.block_width)) +
      2 * windows *
          (static_cast<double>(pair.second.taps()) + 3 + epilogue_instructions(request.task->stages[1]));
  const double warps = tile.threads / 32.0;
  const double turns =
      std::ceil(request.typically(blocks_of(*request.task, pair, tile)) / request.card.multiprocessors);
  const double throughput =
      turns * pair.slices() * (150 * warps + passes * per_pass + slides * per_slide) / 3;
  const double alone = 600 + pair.slices() * (std::ceil(passes / warps) * (500 + 1.5 * per_pass) +
                                              std::ceil(slides / warps) * 1.5 * per_slide);
  return seconds_for(std::hypot(throughput, std::ceil(turns / residents_of(request.card, pair, tile)) * alone,
                                request.memory_cycles()));
}

}  // namespace

std::vector<Recipe> window_pair_recipes(const Request& request) {
  const std::optional<WindowPair> pair = as_window_pair(*request.task);
  if (!pair || !can_multiply(request.card, pair->first.math)) return {};
  // Sides of images tend to be multiples of 7 or of 8.
  constexpr auto kTiles = std::to_array<PairTile>({{4, 4, 1, 2},
                                                   {4, 7, 1, 7},
                                                   {4, 8, 1, 4},
                                                   {7, 7, 1, 7},
                                                   {8, 8, 2, 4},
                                                   {7, 14, 1, 7},
                                                   {8, 14, 2, 7},
                                                   {8, 16, 2, 4},
                                                   {14, 14, 2, 7},
                                                   {16, 16, 4, 4},
                                                   {8, 28, 2, 7},
                                                   {16, 28, 2, 7}});
  const std::optional<Packing> packing =
      pair->has_stem ? std::optional(stem_packing(pair->first)) : std::nullopt;
  std::vector<Recipe> recipes;
  for (PairTile tile : kTiles) {
    if (Patch(*pair, tile).shared_bytes(*pair) > request.card.shared_bytes) continue;
    for (const int threads : {128, 256}) {
      tile.threads = threads;
      recipes.push_back({{fmt::format("window pair {}x{} threads {}", tile.height, tile.width, threads),
                          Tier::kPortable, estimate(request, *pair, tile), packing},
                         [request, pair, tile] { return write_kernel(request, *pair, tile); }});
    }
  }
  return recipes;
}

}  // namespace tenon::backends::cuda
