#include "backends/cuda/epilogue.h"
#include "backends/cuda/hopper.h"
#include "backends/cuda/wgmma.h"

namespace tenon::backends::cuda {
namespace {

using ir::Dim;

argument::TensorMap input_map(const ir::Task& task, const Product& product, const HopperTile& tile) {
  const DType dtype = product.operand_type();
  const int64_t chunk = tile.chunk_bytes / size_of(dtype);
  const Dim& pitch = product.input_pitch;
  const Dim channels = product.depth * product.groups;
  if (product.is_pointwise()) {
    return {0,
            dtype,
            {channels, product.rows, product.batches},
            {pitch, pitch * product.rows},
            {chunk, tile.rows(), 1}};
  }
  const Product::Axis& x = product.axes[0];
  const Product::Axis& y = product.axes[1];
  argument::Im2col im2col;
  for (const Product::Axis& axis : {x, y}) {
    im2col.first.push_back(-axis.pad_before.constant());
    im2col.last.push_back(axis.pad_after.constant() - (axis.reach() - 1));
    im2col.strides.push_back(axis.stride);
  }
  return {0,
          dtype,
          {channels, x.input, y.input, task.operands[0].shape[0]},
          {pitch, pitch * x.input, pitch * x.input * y.input},
          {chunk, tile.rows()},
          im2col};
}

argument::TensorMap weight_map(const Product& product, const HopperTile& tile, bool packs) {
  const DType dtype = product.operand_type();
  const Dim pitch = packs ? packed_pitch(product) : product.weight_pitch;
  const Dim columns = packs ? packed_columns(product) : product.columns;
  // A product has several taps or several batches, never both, so one axis serves for either.
  const int64_t taps = product.taps();
  const ir::Extents box{tile.chunk_bytes / size_of(dtype), tile.columns / tile.pair, 1};
  if (taps > 1) return {1, dtype, {product.depth, columns, taps}, {pitch * taps, pitch}, box};
  return {1, dtype, {product.depth, columns, product.batches}, {pitch, pitch * columns}, box};
}

}  // namespace

KernelSource write_hopper_kernel(const Request& request, const Product& product, const HopperTile& tile,
                                 bool packs) {
  const ir::Task& task = *request.task;
  KernelWriter kernel(task);
  kernel.include("hopper_product.cuh");
  const std::string input = kernel.argument("TensorMap", "input_map", input_map(task, product, tile));
  const std::string weights = kernel.argument("TensorMap", "weight_map", weight_map(product, tile, packs));
  const std::string patience = kernel.argument("int64", "patience", argument::Patience{});
  const std::string stages = kernel.setting("stages", tile.stages);
  declare_epilogue(kernel, packs ? tile.lanes : 2);
  kernel.declare(fmt::format(
      R"(struct Tile {{
  static constexpr Math kMath = {};
  static constexpr int kWarpgroups = {}, kBands = {}, kColumns = {}, kSplit = {}, kChunkBytes = {}, kSpareRegisters = {};
  static constexpr int kTeams = {}, kPair = {}, kClaimedRegisters = {}, kKeptRegisters = {};
  static constexpr bool kIsPointwise = {}, kHasConstantWeights = {};
{}
}};)",
      math_name(product.math), tile.warpgroups, tile.bands, tile.columns, tile.split, tile.chunk_bytes,
      tile.spare_registers(), tile.teams, tile.pair, tile.moves_registers() ? tile.registers() : 0,
      tile.kept_registers(), product.is_pointwise(), task.operands[1].is_constant,
      Wgmma{"wgmma", product.math, tile.columns}.write()));
  const std::string body = fmt::format("  HopperProduct<Tile>({}, {}, {}).run({}, {}, Epilogue{{a}});\n",
                                       write_product(kernel, product), stages, patience, input, weights);

  Dim blocks = tile.tiles(product) * tile.split;
  if (tile.is_persistent)
    blocks = min(blocks, request.card.multiprocessors / tile.pair * tile.pair * tile.residents);
  return std::move(kernel).finish({"hopper_product", blocks, tile.threads(), tile.shared_bytes()},
                                  {tile.residents, tile.split * tile.pair}, body);
}

}  // namespace tenon::backends::cuda
