// The portable tier's convolution and matrix product: kernels/portable_product.cuh.

#include <algorithm>
#include <cmath>

#include "backends/cuda/epilogue.h"
#include "backends/cuda/product.h"
#include "backends/cuda/recipe.h"

namespace tenon::backends::cuda {
namespace {

struct PortableTile {
  int rows, columns;
  int warps_down, warps_across;
  int chunk_bytes = 128;  // Of each row, in one stage.
  int stages = 3;
  int slices = 1;  // Sets of warps, which share the depth.

  int warps() const { return warps_down * warps_across * slices; }
  int stage_bytes() const { return slices * (rows + columns) * chunk_bytes; }
  // The slices' sums take the place of the stages.
  int shared_bytes() const { return std::max(stages * stage_bytes(), (slices - 1) * rows * columns * 4); }
};

constexpr std::array<PortableTile, 9> kShapes{{{16, 32, 1, 1},
                                               {32, 32, 2, 1},
                                               {64, 32, 4, 1},
                                               {128, 32, 4, 1},
                                               {32, 64, 2, 2},
                                               {64, 64, 2, 2},
                                               {64, 128, 2, 2},
                                               {128, 64, 2, 2},
                                               {128, 128, 2, 4}}};

// Each tap's channels are rounded up to whole 16-byte copies.
ir::Dim sum_bytes(const Product& product) {
  return product.taps() * round_up(product.depth * size_of(product.operand_type()), ir::kRowAlignment);
}

KernelSource write_kernel(const ir::Task& task, const Product& product, const PortableTile& tile,
                          bool packs) {
  KernelWriter kernel(task);
  kernel.include("portable_product.cuh");
  declare_epilogue(kernel, kInterleavedLanes);
  kernel.declare(fmt::format(
      R"(struct PortableTile {{
  static constexpr Math kMath = {};
  static constexpr int kRows = {}, kColumns = {}, kWarpsDown = {}, kWarpsAcross = {}, kChunkBytes = {}, kStages = {}, kSlices = {};
  static constexpr bool kIsPointwise = {}, kIsPacked = {};
}};)",
      math_name(product.math), tile.rows, tile.columns, tile.warps_down, tile.warps_across, tile.chunk_bytes,
      tile.stages, tile.slices, product.is_pointwise(), packs));
  const std::string input = write_rows(kernel, 0, product.input_pitch);
  const std::string weights = write_rows(kernel, 1, packs ? packed_pitch(product) : product.weight_pitch);
  const std::string body = fmt::format("  portable_product<PortableTile>({}, {}, {}, Epilogue{{a}});\n",
                                       write_product(kernel, product), input, weights);
  return std::move(kernel).finish(
      {"portable_product", product.tiles(tile.rows, tile.columns), 32 * tile.warps(), tile.shared_bytes()},
      {}, body);
}

double estimate(const Request& request, const Product& product, const PortableTile& tile) {
  // For one multiprocessor and cycle: bytes of depth times outputs, and bytes from L2.
  const double math_rate = (product.math == Math::kFp32 ? 300 : 1800) * std::min(1.0, tile.warps() / 4.0);
  constexpr double kLoadRate = 36;
  constexpr double kLoadLatency = 700;
  const double steps = std::ceil(request.typically(sum_bytes(product)) / (tile.chunk_bytes * tile.slices));
  const double outputs = tile.rows * tile.columns;
  const double step =
      std::hypot(outputs * tile.chunk_bytes * tile.slices / math_rate, tile.stage_bytes() / kLoadRate);
  const double turns =
      std::ceil(request.typically(product.tiles(tile.rows, tile.columns)) / request.card.multiprocessors);
  const double residents = std::clamp(
      turns, 1.0, std::min<double>(16.0 / tile.warps(), request.card.residents_with(tile.shared_bytes())));
  const double throughput = turns * (steps * step + outputs * epilogue_instructions(*request.task) / 64);
  const double latency =
      turns / residents *
      (2 * kLoadLatency + steps * kLoadLatency / (tile.stages - 1) + 50 * (tile.slices - 1));
  return seconds_for(std::hypot(throughput, latency, request.memory_cycles()));
}

// The ways to cut the depth for one shape of tile.
std::vector<PortableTile> with_stages(const Request& request, const Product& product, PortableTile tile) {
  const double depth = request.typically(sum_bytes(product));
  const bool is_scarce =
      request.typically(product.tiles(tile.rows, tile.columns)) <= 2.0 * request.card.multiprocessors;
  if (depth <= 64 || (tile.rows + tile.columns > 128 && !is_scarce)) tile.chunk_bytes = 64;
  // Copies through registers are only ever one stage ahead.
  const int most_stages = !request.card.has_async_copies() ? 2 : is_scarce ? 6 : 4;
  std::vector<PortableTile> tiles;
  for (; tile.warps() <= 8 && (tile.slices == 1 || (is_scarce && tile.slices * tile.chunk_bytes <= depth));
       tile.slices *= 2) {
    const int useful = static_cast<int>(std::ceil(depth / (tile.chunk_bytes * tile.slices))) + 1;
    tile.stages = std::min({useful, most_stages, request.card.shared_bytes / tile.stage_bytes()});
    if (tile.stages >= 2 && tile.shared_bytes() <= request.card.shared_bytes) tiles.push_back(tile);
  }
  return tiles;
}

}  // namespace

std::vector<Recipe> portable_recipes(const Request& request) {
  std::optional<Product> product = as_product(*request.task);
  // TF32 is only allowed, and exact tiles are far quicker than the plain tier.
  if (product && product->math == Math::kTf32 && !request.card.has_bf16_and_tf32())
    product->math = Math::kFp32;
  if (!product || request.task->is_stem() || !can_multiply(request.card, product->math)) return {};
  const std::optional<Packing> packing = interleaved_packing(*request.task, *product);
  std::vector<Recipe> recipes;
  for (const PortableTile& shape : kShapes) {
    if (shape.columns > 32 && shape.columns >= 2 * request.typically(product->columns)) continue;
    if (shape.rows > 32 && shape.rows >= 2 * request.typically(product->rows)) continue;
    if (!product->suits_columns(shape.columns)) continue;
    for (const PortableTile& tile : with_stages(request, *product, shape)) {
      const std::string name = fmt::format("portable {}x{}{} stages {}x{}", tile.rows, tile.columns,
                                           tile.slices > 1 ? fmt::format(" slices {}", tile.slices) : "",
                                           tile.stages, tile.chunk_bytes);
      recipes.push_back({{name, Tier::kPortable, estimate(request, *product, tile), packing},
                         [task = request.task, product, tile, packs = packing.has_value()] {
                           return write_kernel(*task, *product, tile, packs);
                         }});
    }
  }
  return recipes;
}

}  // namespace tenon::backends::cuda
