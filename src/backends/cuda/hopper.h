#pragma once

// The Hopper tier's convolution and matrix product: kernels/hopper_product.cuh.

#include "backends/cuda/product.h"
#include "backends/cuda/recipe.h"

namespace tenon::backends::cuda {

struct HopperTile {
  int warpgroups = 1;  // That multiply. One more warp copies.
  int bands = 1;       // Of 64 rows, for each warpgroup.
  int columns = 64;
  int split = 1;          // The blocks of a cluster, which share one tile's depth.
  int residents = 1;      // Blocks on each multiprocessor.
  int chunk_bytes = 128;  // Of each row, in one stage.
  int stages = 2;
  bool is_persistent = false;  // Whether a block takes several tiles.

  static constexpr int kMaxStages = 16;

  int rows() const { return 64 * warpgroups * bands; }
  int threads() const { return 128 * warpgroups + 32; }
  int sums_per_thread() const { return bands * columns / 2; }
  // A multiprocessor has four register files, and a warp lies in one.
  int registers() const {
    const auto warps_per_file = static_cast<int>(ceil_div(residents * threads() / 32, 4));
    return std::min(255, 512 / warps_per_file / 8 * 8);
  }
  // Beyond what the main loop needs. The epilogue fills them with early loads.
  int spare_registers() const { return registers() - sums_per_thread() - 32; }

  int stage_bytes() const { return (rows() + columns) * chunk_bytes; }
  // The barriers, which also pad the stages to their alignment, and the partial sums of a split.
  int other_bytes() const { return 1024 + (split > 1 ? rows() * columns * 4 : 0); }
  int shared_bytes() const { return stages * stage_bytes() + other_bytes(); }

  // The stages that one tile takes, over its whole cluster.
  ir::Dim steps(const Product& product) const {
    return product.taps() * ceil_div(product.depth * size_of(product.operand_type()), chunk_bytes);
  }
};

// With `packs`, the weights are interleaved by interleave_weights.
KernelSource write_hopper_kernel(const Request& request, const Product& product, const HopperTile& tile,
                                 bool packs);

// The columns and pitch of packed weights.
inline int64_t packed_columns(const Product& product) {
  return round_up(product.columns.constant(), kInterleavedColumns);
}
inline int64_t packed_pitch(const Product& product) {
  return round_up(product.depth.constant(), ir::kRowAlignment / size_of(product.operand_type()));
}

}  // namespace tenon::backends::cuda
