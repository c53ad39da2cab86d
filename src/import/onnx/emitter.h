#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/thread_pool.h"
#include "ir/graph.h"

namespace tenon::onnx {

// Appends nodes to a graph on behalf of one source layer after another. On the side it works out the contents
// of small tensors, as numbers or as formulas, since ONNX passes shapes and axes as tensors.
class Emitter {
 public:
  const ir::Graph& graph() const { return graph_; }
  ir::Graph& graph() { return graph_; }

  // What follows belongs to a new layer. `description` starts the messages of its guards.
  void begin_layer(ir::SourceLayer layer, std::string description);

  ir::Value add(ir::Op op, std::vector<ir::Value> inputs = {});

  // Throws if it is known to fail, and records a guard if it is not known to hold. `need` completes "it
  // needs".
  void require(ir::Guard::Relation relation, const ir::Dim& left, const ir::Dim& right,
               std::string_view need);

  // Nothing unless the contents follow from constants alone.
  std::optional<ir::Tensor> known_tensor(ir::Value value) const;
  // Nothing unless they are whole numbers that follow from constants and shapes.
  std::optional<ir::Sizes> known_formulas(ir::Value value) const;

 private:
  using Contents = std::variant<std::monostate, ir::Tensor, ir::Sizes>;

  Contents foresee(const ir::Node& node);

  ir::Graph graph_;
  ir::Sources sources_;
  std::string description_;
  std::vector<Contents> contents_;  // By value number.
  ThreadPool this_thread_{1};
};

}  // namespace tenon::onnx
