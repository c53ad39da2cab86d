// The portable tier's convolution for images of up to four channels: kernels/stem.cuh.

#include <algorithm>
#include <cmath>

#include "backends/cuda/epilogue.h"
#include "backends/cuda/recipe.h"
#include "backends/cuda/stem.h"

namespace tenon::backends::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kWidth = 16;       // Of a tile, in output pixels: the rows of one mma.
constexpr int kTapsPerStep = 4;  // One for each thread of a quad.

struct StemTile {
  int lines_per_warp;
  int columns;

  int lines() const { return kWarps * lines_per_warp; }
  StemPatch patch(const Product& product) const { return {product, columns, lines(), kWidth}; }
};

// As [8 columns][step][column][tap][channel], so that a warp reads the weights of one mma as one line.
Bytes pack_weights(const ir::Tensor& weights, int64_t columns, int64_t taps) {
  const Bytes by_column = interleave_weights(weights, /*is_conv=*/true, columns, ir::kMaxStemChannels);
  const int64_t pixel_bytes = int64_t{ir::kMaxStemChannels} * size_of(weights.dtype());
  const int64_t steps = ceil_div(taps, kTapsPerStep);
  const size_t size = columns * steps * kTapsPerStep * pixel_bytes;
  const auto packed = allocate_zeroed(size);
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t line = column / 8 * steps + tap / kTapsPerStep;
      std::copy_n(by_column.data() + (column * taps + tap) * pixel_bytes, pixel_bytes,
                  packed.get() + (line * 32 + column % 8 * kTapsPerStep + tap % kTapsPerStep) * pixel_bytes);
    }
  }
  return {packed, size};
}

ir::Dim pixel_tiles(const ir::Task& task, const Product& product, const StemTile& tile) {
  return task.operands[0].shape[0] * ceil_div(product.axes[1].output, tile.lines()) *
         ceil_div(product.axes[0].output, kWidth);
}

int residents_of(const Product& product, const StemTile& tile, const Card& card) {
  const int sums = tile.lines_per_warp * tile.columns / 2;
  return std::min(card.residents_with(tile.patch(product).shared_bytes()), sums > 64 ? 2 : sums > 32 ? 4 : 6);
}

KernelSource write_kernel(const ir::Task& task, const Product& product, const StemTile& tile,
                          const Card& card) {
  KernelWriter kernel(task);
  kernel.include("stem.cuh");
  declare_epilogue(kernel, kInterleavedLanes);
  kernel.declare(tile.patch(product).declaration(kWarps));
  const std::string operands = write_stem_operands(kernel);
  const std::string body = fmt::format("  stem<StemTile, {}>({}, {}, Epilogue{{a}});\n", tile.lines_per_warp,
                                       write_product(kernel, product), operands);
  const int residents = residents_of(product, tile, card);
  const ir::Dim blocks = min(pixel_tiles(task, product, tile), card.multiprocessors * residents) *
                         ceil_div(product.columns, tile.columns);
  return std::move(kernel).finish(
      {"stem", blocks, 32 * kWarps, static_cast<int>(tile.patch(product).shared_bytes())}, {residents}, body);
}

double estimate(const Request& request, const Product& product, const StemTile& tile) {
  const double tiles =
      request.typically(pixel_tiles(*request.task, product, tile) * ceil_div(product.columns, tile.columns));
  const StemPatch patch = tile.patch(product);
  const auto fragments = patch.steps() * (2 * tile.lines_per_warp + tile.columns / 8);
  const double shared_reads = static_cast<double>(fragments * patch.pixel_bytes() * kWarps) / 4;
  const double each = shared_reads + static_cast<double>(patch.pixels()) / 2 + tile.lines() * tile.columns;
  return seconds_for(
      std::hypot(1500 + std::ceil(tiles / request.card.multiprocessors) * each, request.memory_cycles()));
}

}  // namespace

int64_t StemPatch::steps() const { return ceil_div(product.taps(), kTapsPerStep); }

int64_t StemPatch::shared_bytes() const {
  return round_up((pixels() + steps() * kTapsPerStep * columns) * pixel_bytes(), 128);
}

std::string StemPatch::declaration(int warps) const {
  return fmt::format(R"(struct StemTile {{
  static constexpr Math kMath = {};
  static constexpr int kWarps = {}, kColumns = {}, kPatchWidth = {}, kPatchHeight = {}, kSteps = {};
}};)",
                     math_name(product.math), warps, columns, product.axes[0].span(width),
                     product.axes[1].span(height), steps());
}

std::string write_stem_operands(KernelWriter& kernel) {
  const ir::View& input = kernel.task().operands[0];
  const std::string first = kernel.pointer(0);
  const std::string count = kernel.size(input.shape[0]);
  const std::string strides = kernel.sizes(input.strides);
  return fmt::format("Images<{}>{{{}, {}, {}}}, {}", type_name(input.dtype), first, count, strides,
                     kernel.pointer(1));
}

Packing stem_packing(const Product& product) {
  return {"stem", [columns = round_up(product.columns.constant(), 64), taps = product.taps()](
                      const ir::Tensor& weights) { return pack_weights(weights, columns, taps); }};
}

std::vector<Recipe> stem_recipes(const Request& request) {
  const ir::Task& task = *request.task;
  const std::optional<Product> product = as_product(task);
  if (!product || !task.is_stem() || product->math == Math::kFp32 ||
      !can_multiply(request.card, product->math))
    return {};
  if (task.anchor_as<ir::Conv>()->window.rank() != 2 || !task.operands[1].is_constant) return {};

  const Packing packing = stem_packing(*product);
  std::vector<Recipe> recipes;
  for (const int columns : {32, 64}) {
    for (const int lines_per_warp : {1, 2, 4}) {
      const StemTile tile{lines_per_warp, columns};
      if (tile.patch(*product).shared_bytes() > request.card.shared_bytes ||
          (columns > 32 && product->columns.constant() <= 32))
        continue;
      recipes.push_back(
          {{fmt::format("stem {}x{}x{}", tile.lines(), kWidth, columns), Tier::kPortable,
            estimate(request, *product, tile), packing},
           [request, product, tile] { return write_kernel(*request.task, *product, tile, request.card); }});
    }
  }
  return recipes;
}

}  // namespace tenon::backends::cuda
