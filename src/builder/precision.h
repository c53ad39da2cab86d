#pragma once

#include <vector>

#include "ir/graph.h"
#include "tenon/options.h"

namespace tenon::builder {

// By layer: whether it matches one of the patterns. A pattern that matches nothing is an error.
std::vector<bool> find_layers(const ir::Graph& graph, const std::vector<std::string>& patterns);

// Sets each node's NodePrecision. Layers that are `pinned` stay in FP32, and so do values that FP16's range
// cannot be trusted with. Inside a region everything is FP32 anyway, constants included.
void choose_precision(ir::Graph& graph, Precision precision, const std::vector<bool>& pinned);

}  // namespace tenon::builder
