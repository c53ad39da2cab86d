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

  int warps() const { return warps_down * warps_across; }
  int shared_bytes() const { return stages * (rows + columns) * chunk_bytes; }
};

constexpr std::array<PortableTile, 7> kShapes{{{32, 32, 2, 1},
                                               {64, 32, 4, 1},
                                               {128, 32, 4, 1},
                                               {32, 64, 2, 2},
                                               {64, 64, 2, 2},
                                               {128, 64, 2, 2},
                                               {128, 128, 2, 4}}};

// Each tap's channels are rounded up to whole 16-byte copies.
ir::Dim sum_bytes(const Product& product) {
  return product.taps() * round_up(product.depth * size_of(product.operand_type()), ir::kRowAlignment);
}

KernelSource write_kernel(const ir::Task& task, const Product& product, const PortableTile& tile) {
  KernelWriter kernel(task);
  kernel.include("portable_product.cuh");
  declare_epilogue(kernel, kInterleavedLanes);
  kernel.declare(fmt::format(
      R"(struct PortableTile {{
  static constexpr Math kMath = {};
  static constexpr int kRows = {}, kColumns = {}, kWarpsDown = {}, kWarpsAcross = {}, kChunkBytes = {}, kStages = {};
  static constexpr bool kIsPointwise = {};
}};)",
      math_name(product.math), tile.rows, tile.columns, tile.warps_down, tile.warps_across, tile.chunk_bytes,
      tile.stages, product.is_pointwise()));
  const auto rows_of = [&](int operand, const ir::Dim& pitch) {
    const std::string pointer = kernel.pointer(operand);
    return fmt::format("Rows<{}>{{{}, {}}}", type_name(product.operand_type()), pointer, kernel.size(pitch));
  };
  const std::string input = rows_of(0, product.input_pitch);
  const std::string weights = rows_of(1, product.weight_pitch);
  const std::string body = fmt::format("  portable_product<PortableTile>({}, {}, {}, Epilogue{{a}});\n",
                                       write_product(kernel, product), input, weights);
  return std::move(kernel).finish(
      {"portable_product", product.tiles(tile.rows, tile.columns), 32 * tile.warps(), tile.shared_bytes()},
      {}, body);
}

double estimate(const Request& request, const Product& product, const PortableTile& tile) {
  // For one multiprocessor and cycle: bytes of depth times outputs, and bytes from L2.
  const double math_rate = product.math == Math::kFp32 ? 300 : 1800;
  constexpr double kLoadRate = 28;
  constexpr double kLoadLatency = 700;
  const double steps = std::ceil(request.typically(sum_bytes(product)) / tile.chunk_bytes);
  const double outputs = tile.rows * tile.columns;
  const double step = std::hypot(outputs * tile.chunk_bytes / math_rate,
                                 (tile.rows + tile.columns) * tile.chunk_bytes / kLoadRate);
  const double turns =
      std::ceil(request.typically(product.tiles(tile.rows, tile.columns)) / request.card.multiprocessors);
  const double residents = std::clamp(
      turns, 1.0, std::min<double>(16.0 / tile.warps(), request.card.residents_with(tile.shared_bytes())));
  const double throughput = turns * (steps * step + outputs / 12);
  const double latency = turns / residents * (2 * kLoadLatency + steps * kLoadLatency / (tile.stages - 1));
  return seconds_for(std::hypot(throughput, latency, request.memory_cycles()));
}

}  // namespace

std::vector<Recipe> portable_recipes(const Request& request) {
  const std::optional<Product> product = as_product(*request.task);
  if (!product || request.task->is_stem() || !request.card.has_async_mma()) return {};
  const double depth = request.typically(sum_bytes(*product));
  std::vector<Recipe> recipes;
  for (PortableTile tile : kShapes) {
    if (tile.columns > 32 && tile.columns >= 2 * request.typically(product->columns)) continue;
    if (tile.rows > 32 && tile.rows >= 2 * request.typically(product->rows)) continue;
    if (depth <= 64 || tile.rows + tile.columns > 128) tile.chunk_bytes = 64;
    tile.stages = static_cast<int>(std::clamp(std::ceil(depth / tile.chunk_bytes) + 1, 2.0, 4.0));
    if (tile.shared_bytes() > request.card.shared_bytes) continue;
    recipes.push_back({{fmt::format("portable {}x{}", tile.rows, tile.columns), Tier::kPortable,
                        estimate(request, *product, tile)},
                       [task = request.task, product, tile] { return write_kernel(*task, *product, tile); }});
  }
  return recipes;
}

}  // namespace tenon::backends::cuda
