#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "import/onnx/model.h"

namespace tenon::onnx {
namespace {

constexpr int kGiven = -1;

// By tensor: the position of the node that makes it, or kGiven.
using Producers = std::unordered_map<std::string, int>;

Producers find_producers(const ModelGraph& graph) {
  Producers producers;
  for (const auto& [name, tensor] : graph.initializers) producers[name] = kGiven;
  for (const ModelPort& input : graph.inputs) producers[input.name] = kGiven;
  for (int position = 0; position < std::ssize(graph.nodes); ++position) {
    for (const std::string& name : graph.nodes[position].outputs) {
      if (name.empty() || producers.emplace(name, position).second) continue;
      const int first = producers[name];
      throw bad_input("{}: each tensor needs one definition, but '{}' is also given by {}",
                      graph.nodes[position], name,
                      first == kGiven ? "an input or initializer" : graph.nodes[first].to_string());
    }
  }
  return producers;
}

std::vector<std::string> names_read_by(const ModelNode& node) {
  std::vector<std::string> names = node.inputs;
  for (const ModelGraph* body : node.bodies()) std::ranges::copy(body->captures, std::back_inserter(names));
  std::erase(names, "");
  return names;
}

// They count as given from here on.
void find_captures(ModelGraph& graph, Producers& producers, Nesting nesting) {
  const auto is_missing = [&](const std::string& name) {
    if (!producers.emplace(name, kGiven).second) return false;
    graph.captures.push_back(name);
    return nesting == Nesting::kOutermost;
  };
  for (const ModelNode& node : graph.nodes) {
    for (const std::string& name : names_read_by(node)) {
      if (is_missing(name))
        throw bad_input("{}: it reads '{}', but no input, initializer or node gives that", node, name);
    }
  }
  for (const ModelPort& output : graph.outputs) {
    if (is_missing(output.name))
      throw bad_input("'{}' is an output, but no input, initializer or node gives it", output.name);
  }
}

}  // namespace

void sort_nodes(ModelGraph& graph, Nesting nesting) {
  Producers producers = find_producers(graph);
  find_captures(graph, producers, nesting);

  enum class State { kNew, kOnPath, kPlaced };
  struct Visit {
    int node;
    std::vector<std::string> reads;
    size_t next_input = 0;
  };
  std::vector<State> states(graph.nodes.size(), State::kNew);
  std::vector<ModelNode> sorted;
  // Depth first, with a stack of its own, since a chain can be as long as the graph.
  for (int root = 0; root < std::ssize(states); ++root) {
    if (states[root] == State::kPlaced) continue;
    for (std::vector<Visit> path{{root, names_read_by(graph.nodes[root])}}; !path.empty();) {
      Visit& visit = path.back();
      ModelNode& node = graph.nodes[visit.node];
      if (visit.next_input == visit.reads.size()) {
        states[visit.node] = State::kPlaced;
        sorted.push_back(std::move(node));
        path.pop_back();
        continue;
      }
      states[visit.node] = State::kOnPath;
      const std::string& name = visit.reads[visit.next_input++];
      const int producer = producers.at(name);
      if (producer == kGiven || states[producer] == State::kPlaced) continue;
      if (states[producer] == State::kOnPath) {
        throw bad_input("{}: a graph must have no cycle, but its input '{}' depends on its own result", node,
                        name);
      }
      path.push_back({producer, names_read_by(graph.nodes[producer])});
    }
  }
  graph.nodes = std::move(sorted);
}

}  // namespace tenon::onnx
