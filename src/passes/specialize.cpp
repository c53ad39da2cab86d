#include "passes/specialize.h"

#include "base/error.h"
#include "passes/dead_code.h"

namespace tenon::passes {

ir::Graph specialize(const ir::Graph& graph, std::span<const std::optional<int64_t>> sizes) {
  TENON_ASSERT(sizes.size() == graph.symbols.size());
  ir::Graph result;
  ir::Shape symbols;
  for (size_t symbol = 0; symbol < sizes.size(); ++symbol) {
    symbols.push_back(sizes[symbol] ? *sizes[symbol] : result.add_symbol(graph.symbols[symbol]));
  }
  result.layers = graph.layers;
  for (ir::SourceLayer& layer : result.layers) {
    for (ir::Dim& size : layer.shape) size = size.with_symbols(symbols);
    layer.multiply_adds = layer.multiply_adds.with_symbols(symbols);
  }
  for (const ir::Guard& guard : graph.guards()) {
    result.require(
        {guard.relation, guard.left.with_symbols(symbols), guard.right.with_symbols(symbols), guard.need});
  }
  copy_live_nodes(graph, result, symbols, [&](const ir::Node& node, std::vector<ir::Value> inputs) {
    return result.add(ir::with_symbols(node.op, symbols), std::move(inputs), node.sources);
  });
  return result;
}

}  // namespace tenon::passes
