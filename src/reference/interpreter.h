#pragma once

// The meaning of the IR, written to be plainly right: the ground truth for every back end, and the constant
// folder. Floats are computed and summed in double precision, and rounded once to each node's type. A node's
// `precision` is ignored.

#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "ir/graph.h"

namespace tenon::reference {

std::vector<ir::Tensor> evaluate(const ir::Op& op, std::span<const ir::Tensor> operands,
                                 const ir::Bindings& bindings, ThreadPool& pool);

// Inputs and outputs are in the graph's order. A tensor is freed after its last use, and an error names the
// source layer.
std::vector<ir::Tensor> run(const ir::Graph& graph, std::span<const ir::Tensor> inputs,
                            const ir::Bindings& bindings, ThreadPool& pool);

}  // namespace tenon::reference
