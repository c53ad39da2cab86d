#pragma once

#include <optional>
#include <vector>

#include "backends/backend.h"
#include "base/thread_pool.h"
#include "lowering/lowering.h"
#include "runtime/plan.h"

namespace tenon::builder {

// A tactic, and the kernel that it compiled.
struct Choice {
  backends::Tactic tactic;
  backends::Kernel kernel;
};

// A constant operand of a job, as the tactic wants it in memory. Gaps between its rows are zero.
Bytes arrange_constant(const ir::Graph& graph, const lowering::Job& job, int operand,
                       const backends::Tactic& tactic);

// `choices` has an entry for each job.
runtime::Plan assemble(const ir::Graph& graph, const std::vector<runtime::Symbol>& symbols,
                       const lowering::Lowered& lowered, const std::vector<Choice>& choices,
                       ThreadPool& pool);

}  // namespace tenon::builder
