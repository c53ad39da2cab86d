#include <algorithm>

#include "base/error.h"
#include "ir/flow.h"

namespace tenon::ir {
namespace {

class Verifier {
 public:
  explicit Verifier(const Graph& root) : root_(root) {}

  // `bound` are the symbols of the graphs around it.
  void check(const Graph& graph, Symbols bound) const {
    bound.merge(symbols_bound_by_inputs(graph));
    for (const Port& input : graph.inputs()) expect_bound(symbols_in(graph.shape(input.value)), bound);
    for (const Node& node : graph.nodes()) {
      check_sources(node);
      if (const auto* result = node.as<Result>()) check_result(*result, graph.producer(node.inputs[0]));
      for (const int symbol : symbols_bound_by(node.op)) {
        if (!bound.insert(symbol).second)
          throw bad_input("the size '{}' is bound twice", root_.symbols.at(symbol));
      }
      const std::vector<const Graph*> subgraphs = subgraphs_of(node.op);
      for (const Graph* subgraph : subgraphs) check(*subgraph, bound);
      if (subgraphs.empty()) expect_bound(symbols_in(node.op), bound);
    }
    for (const Guard& guard : graph.guards()) expect_bound(symbols_in(guard), bound);
    for (const Port& output : graph.outputs()) {
      if (output.value.number < 0 || output.value.number >= graph.value_count()) {
        throw bad_input("nothing defines the output '{}'", output.name);
      }
    }
  }

 private:
  void expect_bound(const Symbols& used, const Symbols& bound) const {
    for (const int symbol : used) {
      if (!bound.contains(symbol)) throw bad_input("no input gives the size '{}'", root_.symbols.at(symbol));
    }
  }

  void check_sources(const Node& node) const {
    const auto is_layer = [&](int source) { return source >= 0 && source < std::ssize(root_.layers); };
    if (!std::ranges::is_sorted(node.sources) || !std::ranges::all_of(node.sources, is_layer)) {
      throw bad_input("a {} node comes from layers that the graph does not have", op_name(node.op));
    }
  }

  static void check_result(const Result& result, const Node* owner) {
    const std::vector<const Graph*> subgraphs =
        owner == nullptr ? std::vector<const Graph*>() : subgraphs_of(owner->op);
    if (subgraphs.empty()) throw bad_input("a result needs the token of an if or a loop");
    const Graph& graph = *subgraphs.front();
    const auto* loop = owner->as<Loop>();
    const int64_t output = result.position + (loop == nullptr ? 0 : 1);
    if (result.position < 0 || output >= std::ssize(graph.outputs()))
      throw bad_input("{} has no result {}", op_name(owner->op), result.position);
    const TensorType& type = graph.type(graph.outputs()[output].value);
    const bool is_stacked = loop != nullptr && result.position >= loop->states;
    if (type.dtype != result.type.dtype || type.rank() + (is_stacked ? 1 : 0) != result.type.rank())
      throw bad_input("result {} of {} cannot be {}", result.position, op_name(owner->op), result.type);
  }

  const Graph& root_;
};

}  // namespace

void verify(const Graph& graph) {
  std::set<std::string> names;
  for (const Port& input : graph.inputs()) {
    if (!names.insert(input.name).second) throw bad_input("two inputs are named '{}'", input.name);
  }
  Verifier(graph).check(graph, {});
  if (graph.outputs().empty()) throw bad_input("the graph has no output");
}

}  // namespace tenon::ir
