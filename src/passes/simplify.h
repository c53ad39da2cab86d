#pragma once

#include <cstddef>
#include <limits>
#include <string_view>
#include <vector>

#include "base/thread_pool.h"
#include "ir/graph.h"

namespace tenon::passes {

// The graph is valid after any number of rewrites, so halving `limit` finds the one that breaks a model.
struct Trace {
  size_t limit = std::numeric_limits<size_t>::max();
  std::vector<std::string_view> rewrites;  // The names of those made, in order.

  bool is_at_limit() const { return rewrites.size() >= limit; }
};

// Applies the rules of rules.h until none fits. Sub-graphs are simplified too. Inputs, outputs and the
// numbers of symbols stay as they are, and results change by rounding at most.
ir::Graph simplify(const ir::Graph& graph, ThreadPool& pool, Trace& trace);
ir::Graph simplify(const ir::Graph& graph, ThreadPool& pool);

}  // namespace tenon::passes
