#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace tenon::passes {

// Nodes with equal keys give equal results. A key holds only while the op's tensors are alive.
std::string expression_key(const ir::Op& op, const std::vector<ir::Value>& inputs);

}  // namespace tenon::passes
