#pragma once

// The Hopper tier's convolution and matrix product: kernels/hopper_product.cuh.

#include "backends/cuda/product.h"
#include "backends/cuda/recipe.h"

namespace tenon::backends::cuda {

struct HopperTile {
  int warpgroups = 1;  // That multiply one tile. One more warp copies.
  int bands = 1;       // Of 64 rows, for each warpgroup.
  int columns = 64;
  int split = 1;          // The blocks of a cluster, which share one tile's depth.
  int residents = 1;      // Blocks on each multiprocessor.
  int chunk_bytes = 128;  // Of each row, in one stage.
  int stages = 2;
  bool is_persistent = false;     // Whether a block takes several tiles.
  int teams = 1;                  // Sets of warpgroups, which take tiles in turn.
  int pair = 1;                   // The blocks of a cluster, which share their weights.
  int lanes = kInterleavedLanes;  // The neighbouring columns that a thread stores at once.

  static constexpr int kMaxStages = 16;

  int rows() const { return 64 * warpgroups * bands; }
  int sums_per_thread() const { return bands * columns / 2; }

  // Whether the warp that copies is given a whole warpgroup, which can then hand its registers to the others.
  bool moves_registers() const { return residents == 1 && teams * warpgroups > 1 && sums_per_thread() > 80; }
  int kept_registers() const { return teams * warpgroups == 2 ? 40 : 32; }
  int threads() const { return 128 * teams * warpgroups + (moves_registers() ? 128 : 32); }

  // A multiprocessor has four register files, and a warp lies in one.
  int warps_per_file() const { return static_cast<int>(ceil_div(residents * threads() / 32, 4)); }
  int registers_at_launch() const { return std::min(255, 512 / warps_per_file() / 8 * 8); }
  int registers() const {
    if (!moves_registers()) return registers_at_launch();
    return (registers_at_launch() * warps_per_file() - kept_registers()) / (warps_per_file() - 1) / 8 * 8;
  }
  // The assembler wants each single wgmma to fit the registers that the kernel starts with.
  bool fits_registers() const { return spare_registers() >= 0 && columns / 2 + 32 <= registers_at_launch(); }
  // Beyond what the main loop needs. The epilogue fills them with early loads.
  int spare_registers() const { return registers() - sums_per_thread() - 32; }

  int stage_bytes() const { return (rows() + columns) * chunk_bytes; }
  // The barriers, which also pad the stages to their alignment, and the partial sums of a split.
  int other_bytes() const { return 1024 + (split > 1 ? rows() * columns * 4 : 0); }
  int shared_bytes() const { return stages * stage_bytes() + other_bytes(); }

  // With a pair, its last block may have no rows.
  ir::Dim tiles(const Product& product) const { return product.tiles(pair * rows(), columns) * pair; }

  // The stages that one tile takes, over its whole cluster.
  ir::Dim steps(const Product& product) const {
    return product.taps() * ceil_div(product.depth * size_of(product.operand_type()), chunk_bytes);
  }
};

// With `packs`, the weights are interleaved by interleave_weights.
KernelSource write_hopper_kernel(const Request& request, const Product& product, const HopperTile& tile,
                                 bool packs);

}  // namespace tenon::backends::cuda
