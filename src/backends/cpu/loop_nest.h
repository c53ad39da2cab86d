#pragma once

#include "backends/cpu/routine.h"
#include "backends/cpu/tile.h"

namespace tenon::backends::cpu {

// Any region, run tile by tile on all threads.
class LoopNest final : public Routine {
 public:
  LoopNest(const ir::Region& region, std::span<const ir::View> operands, const ir::Bindings& bindings);

  ScratchSize scratch_size() const override;
  void run(const Call& call, Workers& workers) const override { run_on(call.operands, call, workers); }

  // With other operands than the call's.
  void run_on(std::span<const Address> operands, const Call& call, Workers& workers) const;

 private:
  struct Piece {
    TileProgram program;
    double seconds = 0;
  };

  std::vector<Piece> pieces_;
};

// About how long one core takes for a region.
double loop_nest_seconds(const ir::Region& region, const ir::Bindings& bindings);

// An anchor's epilogue, which its routine runs on each block of results while that is in cache.
class Epilogue {
 public:
  // No block is wider than `width`.
  Epilogue(const ir::Task& task, int64_t width, const ir::Bindings& bindings);

  int64_t scratch_bytes() const { return program_.scratch_bytes; }
  Frame start(const Call& call, std::byte* scratch) const { return {program_, call.operands, call, scratch}; }
  void run(Frame& frame, Interval rows, Interval columns, AnchorBlock block) const;

  // The memory that it will read and write for a block, as far as that lies in even rows.
  Footprint footprint(const Call& call, Interval rows, Interval columns) const;

 private:
  // In bytes.
  struct Access {
    int operand;
    int64_t start, pitch, element;
  };

  void note_access(const ir::Task& task, int operand, const ir::Dim& offset);

  TileProgram program_;
  std::vector<Access> accesses_;
};

}  // namespace tenon::backends::cpu
