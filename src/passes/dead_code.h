#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace tenon::passes {

// By value number: its uses as an output, and by nodes that an output needs. A node that binds a symbol
// counts as used while such a node, or a guard, has the symbol.
std::vector<int> count_live_uses(const ir::Graph& graph);

// Adds a node's counterpart to the new graph, given the counterparts of its inputs.
using NodeCopier = std::function<ir::Value(const ir::Node& node, std::vector<ir::Value> inputs)>;

// Gives `to` the inputs and outputs of `from`, and a copy of each node that an output needs. If there are
// `symbols`, they stand for those of `from` in the inputs' shapes. An error names the node.
void copy_live_nodes(const ir::Graph& from, ir::Graph& to, std::span<const ir::Dim> symbols,
                     const NodeCopier& copy);

}  // namespace tenon::passes
