#pragma once

#include <vector>

#include "ir/graph.h"
#include "runtime/script.h"

namespace tenon::lowering {

// A stretch of a model that the device runs by itself. It numbers symbols and layers as the model does, and
// has those of the model's guards that bear on its symbols and are checked before it runs.
struct Part {
  ir::Graph graph;
  const ir::Graph* origin = nullptr;  // The model or sub-graph that it was cut from.
  std::vector<ir::Value> inputs;      // There.
};

struct Partition {
  runtime::Script script;
  std::vector<Part> parts;
  std::vector<ir::Guard> guards;  // On the inputs' shapes. The script checks the others.
};

// Cuts a model with control flow into as few parts as it can.
Partition partition(const ir::Graph& model);

}  // namespace tenon::lowering
