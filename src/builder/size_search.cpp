#include "builder/size_search.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "base/error.h"

namespace tenon::builder {
namespace {

// No search is worth a tensor with more elements than this, unless the fixed sizes call for it.
constexpr double kManyElements = 1 << 24;

void add_once(ir::Shape& sizes, const ir::Dim& size) {
  if (!size.is_constant() && std::ranges::count(sizes, size) == 0) sizes.push_back(size);
}

ir::Shape dynamic_sizes(const ir::Graph& graph) {
  ir::Shape sizes;
  for (int value = 0; value < graph.value_count(); ++value) {
    for (const ir::Dim& size : graph.shape({value})) add_once(sizes, size);
  }
  return sizes;
}

// Changes one symbol at a time, as long as that brings it nearer to sizes that will do.
class Climber {
 public:
  // Broken rules, how far they are broken, elements past reason, and empty sizes.
  using Cost = std::tuple<int, double, double, int>;

  explicit Climber(const ir::Graph& graph) : sizes_(dynamic_sizes(graph)), rules_(graph.guards()) {
    for (const ir::Dim& size : sizes_) rules_.push_back({ir::Guard::Relation::kAtMost, 0, size});
    for (const ir::Node& node : graph.nodes()) {
      add_once(counts_, ir::product(graph.shape(node.output())));
      // A count of selected elements needs no guard to lie within its tensor.
      for (size_t axis = 0; node.as<ir::Slice>() != nullptr && axis < graph.shape(node.output()).size();
           ++axis) {
        const ir::Dim& size = graph.shape(node.output())[axis];
        if (!size.is_constant())
          rules_.push_back({ir::Guard::Relation::kAtMost, size, graph.shape(node.inputs[0])[axis]});
      }
    }
  }

  // Only `rules` count, and no symbol becomes zero.
  explicit Climber(std::vector<ir::Guard> rules) : rules_(std::move(rules)), least_(1) {}

  Cost climb(ir::Bindings& bindings, const ir::Symbols& free) const {
    for (Cost best = cost(bindings);;) {
      const ir::Bindings before = bindings;
      for (const int symbol : free) {
        ir::Bindings tried = before;
        for (const int64_t size : candidates(before, symbol)) {
          tried[symbol] = std::max(size, least_);
          if (const Cost found = cost(tried); found < best) std::tie(best, bindings) = std::tie(found, tried);
        }
      }
      if (bindings == before) return best;
    }
  }

 private:
  // Small sizes, and those that would mend a rule that is linear in the symbol.
  std::set<int64_t> candidates(ir::Bindings bindings, int symbol) const {
    std::set<int64_t> sizes{0, 1, 2, 3, 4, 8, 16};
    for (const ir::Guard& rule : rules_) {
      if (rule.holds(bindings)) continue;
      const int64_t excess = (rule.left - rule.right).evaluate(bindings);
      ++bindings[symbol];
      const int64_t slope = (rule.left - rule.right).evaluate(bindings) - excess;
      --bindings[symbol];
      if (slope != 0) sizes.insert(bindings[symbol] - excess / slope);
    }
    return sizes;
  }

  Cost cost(const ir::Bindings& bindings) const {
    Cost total;
    auto& [broken, distance, elements, empty] = total;
    for (const ir::Guard& rule : rules_) {
      if (rule.holds(bindings)) continue;
      ++broken;
      distance += std::abs(static_cast<double>(rule.left.evaluate(bindings) - rule.right.evaluate(bindings)));
    }
    for (const ir::Dim& count : counts_)
      elements += std::max(static_cast<double>(count.evaluate(bindings)) - kManyElements, 0.0);
    for (const ir::Dim& size : sizes_) empty += size.evaluate(bindings) == 0 ? 1 : 0;
    return total;
  }

  ir::Shape sizes_, counts_;
  std::vector<ir::Guard> rules_;
  int64_t least_ = 0;
};

}  // namespace

bool can_run_at(const ir::Graph& graph, const ir::Bindings& bindings) {
  const ir::Shape values = ir::to_shape(bindings);
  try {
    for (const ir::Guard& guard : graph.guards()) guard.check(bindings);
    for (const ir::Dim& size : dynamic_sizes(graph)) {
      if (size.evaluate(bindings) < 0) return false;
    }
    for (const ir::Node& node : graph.nodes()) {
      std::vector<ir::TensorType> operands = graph.types(node.inputs);
      for (ir::TensorType& operand : operands)
        operand.shape = ir::to_shape(ir::evaluate(operand.shape, bindings));
      ir::infer_types(ir::with_symbols(node.op, values), operands);
    }
  } catch (const Error&) {
    return false;
  }
  return true;
}

bool is_modest_at(const ir::Graph& graph, const ir::Bindings& bindings) {
  return std::ranges::all_of(graph.nodes(), [&](const ir::Node& node) {
    const ir::Shape& shape = graph.shape(node.output());
    double elements = 1;
    for (const ir::Dim& size : shape) elements *= static_cast<double>(size.evaluate(bindings));
    return ir::is_static(shape) || elements <= kManyElements;
  });
}

int count_empty_sizes(const ir::Graph& graph, const ir::Bindings& bindings) {
  return static_cast<int>(std::ranges::count(ir::evaluate(dynamic_sizes(graph), bindings), 0));
}

std::optional<ir::Bindings> mend_sizes(const std::vector<ir::Guard>& guards, ir::Bindings bindings,
                                       const ir::Symbols& free) {
  const int broken = std::get<0>(Climber(guards).climb(bindings, free));
  return broken == 0 ? std::optional(bindings) : std::nullopt;
}

std::optional<ir::Bindings> search_sizes(const ir::Graph& graph, ir::Bindings bindings,
                                         const ir::Symbols& free) {
  const Climber climber(graph);
  std::optional<std::pair<Climber::Cost, ir::Bindings>> best;
  for (const int64_t start : {8, 2, 1, 0}) {
    for (const int symbol : free) bindings[symbol] = start;
    try {
      const Climber::Cost cost = climber.climb(bindings, free);
      if ((!best || cost < best->first) && can_run_at(graph, bindings)) best = {cost, bindings};
    } catch (const Error&) {
      // A size has overflowed. Another start may do better.
    }
  }
  return best ? std::optional(best->second) : std::nullopt;
}

}  // namespace tenon::builder
