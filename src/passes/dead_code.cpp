#include "passes/dead_code.h"

#include <algorithm>

#include "base/error.h"
#include "ir/flow.h"

namespace tenon::passes {

std::vector<int> count_live_uses(const ir::Graph& graph) {
  std::vector<int> uses(graph.value_count());
  for (const ir::Port& output : graph.outputs()) ++uses[output.value.number];
  const ir::Binders binders(graph);
  const auto use_binders = [&](const ir::Symbols& symbols) {
    for (const int position : binders.of(symbols)) {
      int& count = uses[graph.nodes()[position].output().number];
      count = std::max(count, 1);
    }
  };
  for (const ir::Guard& guard : graph.guards()) use_binders(ir::symbols_in(guard));
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (uses[node->output().number] == 0) continue;
    for (const ir::Value input : node->inputs) ++uses[input.number];
    if (!binders.empty()) use_binders(ir::symbols_in(node->op));
  }
  return uses;
}

void copy_live_nodes(const ir::Graph& from, ir::Graph& to, std::span<const ir::Dim> symbols,
                     const NodeCopier& copy) {
  std::vector<ir::Value> copies(from.value_count());
  for (const ir::Port& input : from.inputs()) {
    ir::TensorType type = from.type(input.value);
    if (!symbols.empty()) {
      for (ir::Dim& size : type.shape) size = size.with_symbols(symbols);
    }
    copies[input.value.number] = to.add_input(input.name, std::move(type));
  }
  const std::vector<int> uses = count_live_uses(from);
  for (const ir::Node& node : from.nodes()) {
    TENON_ASSERT(node.outputs.size() == 1);
    if (uses[node.output().number] == 0) continue;
    std::vector<ir::Value> inputs;
    for (const ir::Value input : node.inputs) inputs.push_back(copies[input.number]);
    copies[node.output().number] =
        with_context("node " + from.describe(node.sources), [&] { return copy(node, std::move(inputs)); });
  }
  for (const ir::Port& output : from.outputs()) to.add_output(output.name, copies[output.value.number]);
}

}  // namespace tenon::passes
