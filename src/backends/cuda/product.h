#pragma once

#include <array>
#include <optional>

#include "backends/cuda/card.h"
#include "backends/cuda/kernel_writer.h"

namespace tenon::backends::cuda {

// How the tiled kernels multiply. Both kinds of integers meet signed weights.
enum class Math : uint8_t { kFp32, kTf32, kFp16, kBf16, kInt8, kUint8, kFp8 };

Math math_of(const ir::Task& task);

// Whether the card has an mma.sync for it. Exact FP32 needs none, but is tiled on the same cards.
inline bool can_multiply(const Card& card, Math math) {
  if (math == Math::kFp8) return card.has_fp8();
  return math == Math::kBf16 || math == Math::kTf32 ? card.has_bf16_and_tf32() : card.has_mma();
}

// A Conv or a MatMul, as tiled kernels see both: `batches` matrix products, in which each output sums
// over `depth` channels at each tap of a window. kernels/product.cuh has the kernel's side of it.
struct Product {
  struct Axis {
    ir::Dim input = 1, output = 1;
    int64_t kernel = 1, stride = 1, dilation = 1;
    ir::Dim pad_before, pad_after;

    int64_t reach() const { return (kernel - 1) * dilation + 1; }
    // The inputs that so many neighbouring outputs reach over.
    int64_t span(int64_t outputs) const { return (outputs - 1) * stride + reach(); }
  };

  Math math = Math::kFp32;
  ir::Dim batches = 1, rows, columns, depth;
  ir::Dim input_pitch, weight_pitch;  // In elements.
  int64_t groups = 1;                 // Of columns, each with `depth` channels of its own.
  std::array<Axis, 3> axes;           // Innermost first.

  DType operand_type() const {
    using enum DType;
    return std::array{kFp32, kFp32, kFp16, kBf16, kInt8, kUint8, kFp8E4M3Fn}[static_cast<int>(math)];
  }
  int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
  // Whether output row i needs input row i alone.
  bool is_pointwise() const;
  // Whether no tile that wide would straddle two groups.
  bool suits_columns(int tile_columns) const {
    return groups == 1 || columns.is_multiple_of(groups * tile_columns);
  }
  ir::Dim tiles(int tile_rows, int tile_columns) const {
    return batches * ceil_div(rows, tile_rows) * ceil_div(columns, tile_columns);
  }
};

// Nothing for a task that only the plain tier can run.
std::optional<Product> as_product(const ir::Task& task);

// Of a convolution over up to two axes, with a group for each channel.
std::optional<Product> as_depthwise(const ir::Task& task);
// The same of a max pool, which has no weights.
std::optional<Product> as_max_pool(const ir::Task& task);

// Expressions for the kernel.
std::string math_name(Math math);
std::string write_product(KernelWriter& kernel, const Product& product);
std::string write_rows(KernelWriter& kernel, int operand, const ir::Dim& pitch);
// Declares the `struct Block` of kernels/window.cuh.
std::string write_window_block(const Product& product, int height, int width);

// Tensor cores leave each thread two neighbouring columns of every eight. With the weights' columns in this
// order, it gets eight neighbours of every 32, which it can load and store as one vector.
inline constexpr int kInterleavedColumns = 32;
inline constexpr int kInterleavedLanes = 8;
// With twice the lanes, it gets 16 of every 64.
constexpr int64_t interleaved(int64_t column, int lanes = kInterleavedLanes) {
  const int64_t thread = column / lanes % 4, pair = column % lanes / 2;
  return column - column % (int64_t{4} * lanes) + 8 * pair + 2 * thread + column % 2;
}

// Writes weights[column, channel, tap...] of a Conv, or weights[channel, column] of a MatMul, as
// [interleaved column][tap][channel], with zeros up to `columns` and `pitch`.
Bytes interleave_weights(const ir::Tensor& weights, bool is_conv, int64_t columns, int64_t pitch,
                         int lanes = kInterleavedLanes);

// The columns and pitch of such weights.
inline int64_t packed_columns(const Product& product) {
  return round_up(product.columns.constant(), kInterleavedColumns);
}
inline int64_t packed_pitch(const Product& product) {
  return round_up(product.depth.constant(), ir::kRowAlignment / size_of(product.operand_type()));
}

// What the tiled kernels of both tiers make of one constant matrix. Nothing for other weights.
std::optional<Packing> interleaved_packing(const ir::Task& task, const Product& product,
                                           int lanes = kInterleavedLanes);

}  // namespace tenon::backends::cuda
