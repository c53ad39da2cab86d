// Which Hopper tiles to offer for a product, and what each should cost.

#include <algorithm>
#include <cmath>

#include "backends/cuda/epilogue.h"
#include "backends/cuda/hopper.h"

namespace tenon::backends::cuda {
namespace {

// The limits are those of cuTensorMapEncodeIm2col and cp.async.bulk.tensor, for two spatial axes.
bool suits_im2col(const Product::Axis& axis) {
  if (!axis.pad_before.is_constant() || !axis.pad_after.is_constant()) return false;
  const int64_t before = axis.pad_before.constant();
  const int64_t after = axis.pad_after.constant();
  const bool is_in_range = std::abs(before) < 128 && std::abs(after - axis.reach() + 1) < 128 &&
                           axis.reach() <= 256 && axis.stride <= 8;
  // The copy engine counts the outputs of a line itself, and cannot read an empty image.
  const bool counts_alike =
      axis.output == floor_div(axis.input + before + after - axis.reach(), axis.stride) + 1;
  return is_in_range && counts_alike && (axis.input.is_constant() || before + after < axis.reach());
}

bool suits_copy_engine(const ir::Task& task, const Product& product) {
  return product.is_pointwise() ||
         (task.anchor_as<ir::Conv>()->window.rank() <= 2 && std::ranges::all_of(product.axes, suits_im2col));
}

struct Workload {
  double tiles, steps;  // Steps are for one block and tile.

  Workload(const Request& request, const Product& product, const HopperTile& tile)
      : tiles(request.typically(tile.tiles(product))),
        steps(std::ceil(request.typically(tile.steps(product)) / tile.split)) {}
};

// An epilogue waits for memory each time that it has used up the loads which fit its spare registers.
double epilogue_stalls(const ir::Task& task, const HopperTile& tile) {
  const auto others = std::span(task.operands).subspan(2, task.operands.size() - 3);
  const auto streamed = static_cast<double>(std::ranges::count(others, false, &ir::View::is_constant));
  const double per_register =
      task.precision.accumulation == DType::kInt32 ? 4 : 2;  // Of a residual's elements.
  const double registers = tile.columns / 4.0 + streamed * tile.sums_per_thread() / per_register;
  const double rounds = std::clamp(registers / std::max(tile.spare_registers(), 1), 1.0, tile.columns / 32.0);
  return (rounds - 1) * (0.25 + streamed);
}

// Eight codes are half a vector, and memory takes a quad's 32 bytes almost as slowly as 64. Twice the lanes
// need registers for twice the scales and offsets, of the run at hand and of the next.
bool suits_long_runs(const ir::Task& task, const Product& product, const HopperTile& tile) {
  constexpr int kColumns = 2 * kInterleavedColumns;
  return task.precision.multiplies_codes() && task.result_codes() && tile.split == 1 &&
         tile.columns % kColumns == 0 && product.columns.is_multiple_of(kColumns) &&
         tile.spare_registers() >= (tile.columns == kColumns ? 40 : 72);
}

// Products of codes are so quick that many wait for memory alone, and then the size of their stores tells.
double memory_cycles(const Request& request, const HopperTile& tile) {
  const ir::Task& task = *request.task;
  const bool stores_little = tile.columns < 64 || tile.lanes * size_of(task.output().dtype) < 16;
  return request.memory_cycles() * (task.precision.multiplies_codes() && stores_little ? 1.1 : 1);
}

// The constants are cycles and bytes per cycle, fitted to timings on an H100 that `--effort 3 --verbose`
// logs.
double estimate(const Request& request, const Product& product, const HopperTile& tile) {
  constexpr double kFirstLoad = 1200;
  constexpr double kStall = 540;
  constexpr double kExchange = 650;
  constexpr double kLoadRate = 55;
  constexpr double kExchangeRate = 21;
  const Workload work(request, product, tile);
  const double blocks = work.tiles * tile.split;
  const double turns = std::ceil(blocks / request.card.multiprocessors);
  const double residents = std::clamp<double>(turns, 1, tile.residents);
  const double outputs = tile.rows() * tile.columns;

  // Narrow tiles are bound by reading shared memory, and all tiles share the bandwidth of L2.
  const double multiply =
      std::max(outputs / 4096, tile.rows() / 64.0 * (64 + tile.columns) / 128) * tile.chunk_bytes;
  const double loaded_bytes = (tile.rows() + tile.columns * (tile.pair > 1 ? 0.8 : 1)) * tile.chunk_bytes;
  const double load = loaded_bytes * blocks / (kLoadRate * request.card.multiprocessors * turns);
  const double main_loop = work.steps * std::max(multiply, load);
  const double exchange = tile.split > 1 ? kExchange + outputs * sizeof(float) / kExchangeRate : 0;
  const double arithmetic = outputs * epilogue_instructions(*request.task) / (96.0 * tile.split);
  const double finish = exchange + arithmetic + kStall * epilogue_stalls(*request.task, tile);
  // While one tile finishes, others on its multiprocessor multiply.
  const double each = std::max({main_loop, arithmetic, (main_loop + finish) / (residents * tile.teams)});
  const double start =
      kFirstLoad * (tile.is_persistent ? 1 : turns / residents) + (tile.pair - 1) * kExchange;
  return seconds_for(
      std::hypot(start + (turns - 1) * each + main_loop + finish, memory_cycles(request, tile)));
}

// The forms of a large tile for products that fill the card.
std::vector<HopperTile> overlapped(const Request& request, HopperTile tile, const Workload& work) {
  const double turns = work.tiles / request.card.multiprocessors;
  std::vector<HopperTile> tiles;
  if (tile.rows() * tile.columns < 128 * 64 || turns < 0.5) return tiles;
  for (tile.teams = 1; tile.teams <= (tile.warpgroups == 1 && turns > 1 ? 2 : 1); ++tile.teams) {
    for (tile.pair = 1; tile.pair <= (work.steps >= 8 && tile.columns >= 128 ? 2 : 1); ++tile.pair) {
      if (tile.teams * tile.pair > 1) tiles.push_back(tile);
    }
  }
  return tiles;
}

// Tiles up to their residents and stages.
std::vector<HopperTile> tile_shapes(const Request& request, const Product& product, bool can_split) {
  const double depth_bytes = request.typically(product.depth) * size_of(product.operand_type());
  const int chunk_bytes = depth_bytes <= 32 ? 32 : depth_bytes <= 64 ? 64 : 128;
  std::vector<HopperTile> tiles;
  for (const auto& [warpgroups, bands] : {std::pair(1, 1), {2, 1}, {3, 1}, {1, 2}, {2, 2}}) {
    for (const int columns : {32, 64, 96, 128, 160, 192, 256}) {
      HopperTile tile{warpgroups, bands, columns};
      tile.chunk_bytes = chunk_bytes;
      const bool is_half_empty = (columns > 32 && columns >= 2 * request.typically(product.columns)) ||
                                 (tile.rows() > 64 && tile.rows() >= 2 * request.typically(product.rows));
      if (is_half_empty || tile.sums_per_thread() > 160 || !product.suits_columns(columns)) continue;
      tiles.push_back(tile);
      const Workload whole(request, product, tile);
      std::ranges::copy(overlapped(request, tile, whole), std::back_inserter(tiles));
      for (tile.split = 2; tile.split <= 8 && can_split && bands == 1 && columns <= 128; tile.split *= 2) {
        const int pieces = warpgroups * columns / 4;
        if (pieces % tile.split == 0 && tile.split <= whole.steps &&
            whole.tiles * tile.split <= 2.0 * request.card.multiprocessors)
          tiles.push_back(tile);
      }
    }
  }
  return tiles;
}

// The ways to share a multiprocessor: each number of residents, with the stages that fit and can be used.
std::vector<HopperTile> with_residents(const Request& request, const Product& product, HopperTile tile) {
  const Workload work(request, product, tile);
  const double turns = std::ceil(work.tiles * tile.split / request.card.multiprocessors);
  std::vector<HopperTile> tiles;
  // Beyond the kernel's own blocks, room for one more lets the next step load its weights early.
  for (tile.residents = 1; tile.residents <= std::min(4.0, turns + 1); ++tile.residents) {
    if (!tile.fits_registers() || (tile.residents > 1 && tile.teams * tile.pair > 1)) break;
    tile.is_persistent = tile.split == 1 && turns > tile.residents;
    const double useful = work.steps * (tile.is_persistent ? std::ceil(turns / tile.residents) : 1);
    const int fitting =
        (request.card.shared_bytes_for(tile.residents) - tile.other_bytes()) / tile.stage_bytes();
    // A stage is released one step late, so even the shortest loop may need two.
    const bool is_one_step = tile.steps(product).is_constant() && useful == 1 && !tile.is_persistent;
    tile.stages =
        std::min({fitting, HopperTile::kMaxStages, is_one_step ? 1 : std::max(2, static_cast<int>(useful))});
    if (tile.stages < (is_one_step ? 1 : 2)) break;
    // More residents with as many stages is the same launch, and only leaves more room for its neighbours.
    if (!tiles.empty() && !tiles.back().is_persistent && tiles.back().stages == tile.stages) tiles.pop_back();
    tiles.push_back(tile);
  }
  return tiles;
}

std::string name_of(const HopperTile& tile) {
  return fmt::format("hopper {}x{} warpgroups {}{}{}{} stages {}x{}{}", tile.rows(), tile.columns,
                     tile.warpgroups, tile.teams > 1 ? " in turns" : "", tile.pair > 1 ? " paired" : "",
                     tile.split > 1 ? fmt::format(" split {}", tile.split) : "", tile.residents, tile.stages,
                     tile.is_persistent ? " persistent" : "");
}

}  // namespace

std::vector<Recipe> hopper_recipes(const Request& request) {
  const ir::Task& task = *request.task;
  const std::optional<Product> product = as_product(task);
  if (!request.card.is_hopper() || !product || product->math == Math::kFp32) return {};
  if (task.is_stem() || !suits_copy_engine(task, *product)) return {};

  const bool packs = interleaved_packing(task, *product).has_value();
  std::vector<Recipe> recipes;
  for (const HopperTile& shape : tile_shapes(request, *product, /*can_split=*/packs)) {
    for (HopperTile tile : with_residents(request, *product, shape)) {
      if (packs && suits_long_runs(task, *product, tile)) tile.lanes *= 2;
      recipes.push_back(
          {{name_of(tile), Tier::kHopper, estimate(request, *product, tile),
            interleaved_packing(task, *product, tile.lanes)},
           [request, product, tile, packs] { return write_hopper_kernel(request, *product, tile, packs); }});
    }
  }
  return recipes;
}

}  // namespace tenon::backends::cuda
