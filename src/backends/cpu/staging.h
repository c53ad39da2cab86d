#pragma once

// The SIMD kernels read only fp32, in the order that suits them. Other operands are first copied to scratch.

#include <optional>

#include "backends/cpu/loop_nest.h"
#include "backends/cpu/windows.h"

namespace tenon::backends::cpu {

// A dense fp32 array of `shape`, whose elements are read from an operand.
struct Arrangement {
  ir::Shape shape;
  ir::Dim offset;      // In the variables of `shape`.
  ir::Condition when;  // Elements are zero unless it holds.

  ir::Shape index() const { return ir::Region{shape}.loop_index(); }
};

// An anchor's operand as a kernel reads it: in place, or arranged.
class StagedOperand {
 public:
  explicit StagedOperand(int operand) : operand_(operand) {}
  // Rounds to `precision` on the way, and adds its needs to `scratch`.
  StagedOperand(int operand, const ir::View& view, DType precision, const Arrangement& arrangement,
                const ir::Bindings& bindings, ScratchSize& scratch);

  const float* read(const Call& call, Workers& workers) const;
  // Arranges the operand at `from` into `to`.
  void copy(Address from, Address to, Workers& workers) const;

 private:
  int operand_;
  std::optional<LoopNest> copy_;
  int64_t place_ = 0;
};

// An anchor's first operand, as pixels of contiguous channels.
struct StagedInput {
  StagedOperand operand{0};
  std::vector<Windows::Axis> axes;
};

// A stem's input is staged with its padding, so that a row of a window is one run of memory.
StagedInput stage_input(const ir::Task& task, const ir::Bindings& bindings, ScratchSize& scratch);

}  // namespace tenon::backends::cpu
