#pragma once

// What the host does to run a model with control flow, or with sizes that depend on data. The work itself is
// in parts, each a plan of its own. Tensors pass between them through numbered slots.

#include <variant>
#include <vector>

#include "ir/graph.h"

namespace tenon::runtime {

struct RunPart {
  int part = 0;
  TENON_FIELDS(part)
};

struct CheckGuards {
  std::vector<ir::Guard> guards;
  TENON_FIELDS(guards)
};

// As ir::If and ir::Loop, with positions in Script::blocks for sub-graphs, and an output for each result.
struct Branch {
  int then_block = 0, else_block = 0;
  TENON_FIELDS(then_block, else_block)
};
struct Repeat {
  int body = 0;
  int64_t states = 0;
  TENON_FIELDS(body, states)
};

struct Action {
  // A Result is given the one tensor that it reads.
  using Work =
      std::variant<RunPart, CheckGuards, Branch, Repeat, ir::Constant, ir::Sizes, ir::BindSizes, ir::Result>;

  Work work;
  std::vector<int> inputs, outputs;  // Slots.
  ir::Sources sources;
  std::vector<int> released;  // The slots that nothing reads afterwards.
  TENON_FIELDS(work, inputs, outputs, sources, released)
};

// What a graph or a sub-graph has become. Its inputs arrive in its first slots.
struct Block {
  std::vector<ir::TensorType> input_types, output_types;
  int slots = 0;
  std::vector<Action> actions;
  std::vector<int> outputs;
  TENON_FIELDS(input_types, output_types, slots, actions, outputs)
};

struct Script {
  std::vector<Block> blocks;  // The model's own is the last.
  TENON_FIELDS(blocks)
};

}  // namespace tenon::runtime
