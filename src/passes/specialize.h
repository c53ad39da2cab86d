#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "ir/graph.h"

namespace tenon::passes {

// Fixes each symbol for which `sizes` has a value; the others keep their names and order. Dead code is left
// out. Throws if a guard rules the sizes out.
ir::Graph specialize(const ir::Graph& graph, std::span<const std::optional<int64_t>> sizes);

// The graph with `values` in place of its symbols, in sub-graphs too. `names` are those of the new symbols.
// A branch that the values make invalid is ruled out by a guard, which may add a symbol.
ir::Graph substitute(const ir::Graph& graph, std::span<const ir::Dim> values, std::vector<std::string> names);

}  // namespace tenon::passes
