#pragma once

#include "passes/simplify.h"

namespace tenon::passes {

// The rewrites that reach beyond one node: it inlines each If whose condition is a constant, simplifies the
// other sub-graphs, and replaces symbols that are bound to known formulas by those.
ir::Graph simplify_flow(ir::Graph graph, ThreadPool& pool, Trace& trace);

}  // namespace tenon::passes
