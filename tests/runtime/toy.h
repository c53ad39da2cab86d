#pragma once

// A back end with one kernel, which counts what it is asked to do, and plans for it.

#include <vector>

#include "runtime/program.h"

namespace tenon::runtime::toy {

struct Counts {
  int allocations = 0, recordings = 0, live_recordings = 0, waits = 0, transfers = 0;
  bool is_captured = false;  // What streams say of themselves. They run their work all the same.
  std::vector<int> updates;  // The positions of the calls.
  std::vector<std::optional<void*>> replayed_on;  // The caller's stream, if any.
};

// Its memory is the host's, whatever it claims. Its kernel writes one more than the sum of its FP32 operands,
// and reports a negative operand as an index out of range.
std::shared_ptr<backends::Device> open_device(Memory claimed, Counts& counts);

// A GPU that shares the host's memory, and reaches the blocks of allocate_shared.
std::shared_ptr<backends::Device> open_integrated_gpu(Counts& counts);

Location input(int number);
Location output(int number);

// Adds a buffer of `elements` floats to the arena.
Location add_buffer(Plan& plan, const ir::Dim& elements);

// Adds a step, with a layer named after its position.
Step& add_step(Plan& plan, std::vector<Location> operands, const ir::Dim& elements);

// Adds a step that writes a new buffer.
Location add_layer(Plan& plan, std::vector<Location> operands, const ir::Dim& elements);

}  // namespace tenon::runtime::toy
