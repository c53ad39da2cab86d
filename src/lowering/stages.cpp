#include "lowering/stages.h"

#include <algorithm>

#include "ir/flow.h"

namespace tenon::lowering {
namespace {

// The stage from which each symbol can be relied on.
class SymbolStages {
 public:
  explicit SymbolStages(const ir::Graph& graph) : graph_(graph), binders_(graph) {}

  int of(const ir::Symbols& symbols) const {
    int stage = 0;
    for (const int symbol : symbols) {
      if (const auto entry = stages_.find(symbol); entry != stages_.end())
        stage = std::max(stage, entry->second);
    }
    return stage;
  }

  // A node may stay in bounds only through a chain of guards over symbols that it does not name itself. So a
  // symbol that a guard limits waits for all the others in that guard.
  void bind(int position, int stage) {
    const ir::Symbols bound = ir::symbols_bound_by(graph_.nodes()[position].op);
    for (const int symbol : bound) stages_[symbol] = stage;
    for (bool changed = !bound.empty(); changed;) {
      changed = false;
      for (const ir::Guard& guard : graph_.guards()) {
        if (binders_.last_of(guard) > position) continue;
        const ir::Symbols symbols = ir::symbols_in(guard);
        const ir::Symbols left = ir::symbols_in(ir::Shape{guard.left});
        const int checked = of(symbols);
        for (const int symbol : symbols) {
          const bool is_limited = guard.relation == ir::Guard::Relation::kEqual || left.contains(symbol) ||
                                  !binders_.of({symbol}).empty();
          if (!is_limited || of({symbol}) >= checked) continue;
          stages_[symbol] = checked;
          changed = true;
        }
      }
    }
  }

 private:
  const ir::Graph& graph_;
  ir::Binders binders_;
  std::map<int, int> stages_;
};

std::vector<int> earliest_stages(const ir::Graph& graph) {
  std::vector<int> stages;
  SymbolStages symbols(graph);
  for (const ir::Node& node : graph.nodes()) {
    int stage = symbols.of(ir::symbols_in(node.op));
    for (const ir::Value input : node.inputs) {
      stage = std::max(stage, symbols.of(ir::symbols_in(graph.shape(input))));
      if (graph.position(input) >= 0) stage = std::max(stage, stages[graph.position(input)]);
    }
    if (!is_literal(node) && ir::is_control(node.op) != (stage % 2 == 0)) ++stage;
    symbols.bind(static_cast<int>(stages.size()), stage);
    stages.push_back(stage);
  }
  return stages;
}

}  // namespace

std::vector<int> assign_stages(const ir::Graph& graph) {
  std::vector<int> stages = earliest_stages(graph);
  const auto is_work = [&](size_t position) {
    return !is_literal(graph.nodes()[position]) && stages[position] % 2 == 1;
  };
  std::set<int> needed;
  for (size_t position = 0; position < stages.size(); ++position) {
    if (is_work(position)) needed.insert(stages[position]);
  }
  // Work then moves as near to its readers as it can, to fuse with them.
  const std::vector<std::vector<int>> users = ir::find_users(graph);
  for (size_t position = stages.size(); position-- > 0;) {
    if (!is_work(position)) continue;
    int latest = *needed.rbegin();
    for (const int user : users[graph.nodes()[position].output().number])
      latest = std::min(latest, stages[user]);
    stages[position] = *std::prev(needed.upper_bound(latest));
  }
  return stages;
}

}  // namespace tenon::lowering
