#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "ir/graph.h"
#include "ir/region.h"

namespace tenon::ir {

// The alignment, in bytes, of the rows that a Conv or MatMul reads, and of every buffer.
inline constexpr int kRowAlignment = 16;

// A tensor in memory, relative to an address that is given at launch.
struct View {
  DType dtype = DType::kFp32;
  Shape shape;
  Shape strides;                  // In elements, and never negative.
  int alignment = kRowAlignment;  // Of the address, in bytes: a power of two up to kRowAlignment.
  bool is_constant = false;
  TENON_FIELDS(dtype, shape, strides, alignment, is_constant)

  // The bytes from its first element to the end of its last.
  int64_t span_bytes(const Bindings& bindings) const;
};

// A convolution with so few input channels that padding them to a vector would waste most of the work.
inline constexpr int kMaxStemChannels = 4;

// The most channels that a head of an Attention may have.
inline constexpr int kMaxHeadSize = 256;

// Whether a convolution's groups of this size are whole tiles of columns, over aligned rows.
constexpr bool fills_tiles(int64_t group_channels, int64_t group_filters, DType weights) {
  return group_channels % (is_code(weights) ? 16 : 8) == 0 && group_filters % 32 == 0;
}

using Anchor = std::variant<Conv, MatMul, Pool, Attention>;
using Routine = std::variant<Cumulate, Sort, Scatter, Suppress, Recurrence, PickBoxes, Custom>;

// The work of one step, as a back end sees it: a region, an anchor with a region as its epilogue, or a
// routine.
//
// A routine has no region. Its operands are those of its op, dense and row-major, at any alignment. Whatever
// they hold, it stays inside them, and it gives the same bits on every run.
//
// An anchor reads the first operands, which are those of its op. Its epilogue has no row, and two loops: over
// (N * output positions, channels) for Conv and Pool, (batch * M, N) for MatMul, and (B * S * H, E) for
// Attention.
//
// What lowering promises of an anchor's operands, where a "row" is contiguous, starts at kRowAlignment, and
// lies one constant pitch above zero after the last (the gap may hold anything). A row's last 16 aligned
// bytes may be read whole, even where the buffer ends among them:
//   Conv input     rows of channels, one for each pixel in order; a stem's may have any strides and float
//                  type, and is rounded to precision.operands as it is read
//   Conv weights   rows of input channels, by output channel and then tap; if grouped, rows of output
//                  channels, by input channel and then tap
//   MatMul         rows along K, on both sides
//   Pool input     as a Conv input
//   Attention      aligned rows along the last axis of q, k and v, at any strides above zero; any strides and
//                  types for the rest
// What is multiplied has the type precision.operands, or carries it, but int8 weights may meet a uint8 input.
// The output and an epilogue's operands may have any strides. No input overlaps the output, and nothing but
// the output's own elements may be written.
//
// A chain is a task with nothing but stages, operands and a precision. Its operands are those of its stages
// in order, without the results that they pass on. Those are still rounded to their types. A back end need
// not offer any tactic for a chain.
struct Task {
  std::optional<Anchor> anchor;
  std::optional<Routine> routine;
  NodePrecision precision;
  Region region;
  std::vector<View> operands;  // The inputs, then the output.
  bool wide_indices = false;   // Whether an offset or a count may need more than 31 bits.
  int anchor_operands = 0;
  std::vector<Task> stages;
  int carried = -1;  // Of a stage: the operand that is the result of the stage before.
  TENON_FIELDS(anchor, routine, precision, region, operands, wide_indices, anchor_operands, stages, carried)

  const View& output() const { return operands.back(); }

  template <class T>
  const T* anchor_as() const {
    return anchor ? std::get_if<T>(&*anchor) : nullptr;
  }

  template <class T>
  const T* routine_as() const {
    return routine ? std::get_if<T>(&*routine) : nullptr;
  }

  // Codes make no stem.
  bool is_stem() const;
  // The type of the codes that it ends by rounding to, if it does.
  std::optional<DType> result_codes() const;
  // Whether it has a Lookup that can fail.
  bool checks_indices() const;
  Dim multiply_adds() const;
  // Which of a chain's operands is that of a stage. Nothing for a result that is passed on.
  std::optional<int> operand_of(int stage, int operand) const;
};

// The whole task as one region, with the anchor spelled out as an Accumulate: the plain tier of any back end.
// Not for a routine, nor for Attention, which only a GPU is given.
Region as_loop_nest(const Task& task);

}  // namespace tenon::ir
