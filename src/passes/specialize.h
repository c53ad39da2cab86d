#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "ir/graph.h"

namespace tenon::passes {

// Fixes each symbol for which `sizes` has a value; the others keep their names and order. Dead code is left
// out. Throws if a guard rules the sizes out.
ir::Graph specialize(const ir::Graph& graph, std::span<const std::optional<int64_t>> sizes);

}  // namespace tenon::passes
