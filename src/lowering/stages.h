#pragma once

#include <vector>

#include "ir/graph.h"

namespace tenon::lowering {

// Whether the host can give the node's value by itself.
inline bool is_literal(const ir::Node& node) {
  return node.as<ir::Constant>() != nullptr || node.as<ir::Sizes>() != nullptr;
}

// By node: when it runs. The host acts at even stages, and the device at odd ones, of which there are as few
// as the graph allows. A literal has no stage of its own: its entry is the first at which it can be read.
std::vector<int> assign_stages(const ir::Graph& graph);

}  // namespace tenon::lowering
