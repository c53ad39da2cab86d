#pragma once

// The meaning of the IR, written to be plainly right: the ground truth for every back end, and the constant
// folder. Floats are computed and summed in double precision, and rounded once to each node's type. A node's
// `precision` is ignored.

#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "ir/graph.h"

namespace tenon::reference {

// Runs any op but those of control flow.
std::vector<ir::Tensor> evaluate(const ir::Op& op, std::span<const ir::Tensor> operands,
                                 const ir::Bindings& bindings, ThreadPool& pool);

// Sees a run as it goes, in sub-graphs too, and may end it by throwing.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void will_evaluate(const ir::Graph& /*graph*/, const ir::Node& /*node*/,
                             const ir::Bindings& /*bindings*/) {}
  // It may put another tensor of that type in its place.
  virtual void defined(const ir::Graph& /*graph*/, ir::Value /*value*/, ir::Tensor& /*tensor*/) {}
  // Before a graph's first node, and whenever one of its nodes has bound symbols.
  virtual void bound(const ir::Graph& /*graph*/, const ir::Bindings& /*bindings*/) {}
  virtual void finished(const ir::Graph& /*graph*/) {}
};

// `bindings` may leave out symbols that are bound while running. Inputs and outputs are in the graph's order.
// A tensor is freed after its last use, and an error names the source layer.
std::vector<ir::Tensor> run(const ir::Graph& graph, std::span<const ir::Tensor> inputs,
                            const ir::Bindings& bindings, ThreadPool& pool, Observer* observer = nullptr);

}  // namespace tenon::reference
