#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "import/onnx/model.h"

namespace tenon::onnx {
namespace {

constexpr int kGiven = -1;

// By tensor: the position of the node that makes it, or kGiven.
using Producers = std::unordered_map<std::string, int>;

Producers find_producers(const Model& model) {
  Producers producers;
  for (const auto& [name, tensor] : model.initializers) producers[name] = kGiven;
  for (const ModelInput& input : model.inputs) producers[input.name] = kGiven;
  for (int position = 0; position < std::ssize(model.nodes); ++position) {
    for (const std::string& name : model.nodes[position].outputs) {
      if (name.empty() || producers.emplace(name, position).second) continue;
      const int first = producers[name];
      throw bad_input("{}: each tensor needs one definition, but '{}' is also given by {}",
                      model.nodes[position], name,
                      first == kGiven ? "an input or initializer" : model.nodes[first].to_string());
    }
  }
  return producers;
}

void check_reads(const Model& model, const Producers& producers) {
  for (const ModelNode& node : model.nodes) {
    for (const std::string& name : node.inputs) {
      if (name.empty() || producers.contains(name)) continue;
      throw bad_input("{}: it reads '{}', but no input, initializer or node gives that", node, name);
    }
  }
  for (const ModelOutput& output : model.outputs) {
    if (producers.contains(output.name)) continue;
    throw bad_input("'{}' is an output, but no input, initializer or node gives it", output.name);
  }
}

}  // namespace

void sort_nodes(Model& model) {
  const Producers producers = find_producers(model);
  check_reads(model, producers);

  enum class State { kNew, kOnPath, kPlaced };
  struct Visit {
    int node;
    size_t next_input = 0;
  };
  std::vector<State> states(model.nodes.size(), State::kNew);
  std::vector<ModelNode> sorted;
  // Depth first, with a stack of its own, since a chain can be as long as the graph.
  for (int root = 0; root < std::ssize(states); ++root) {
    if (states[root] == State::kPlaced) continue;
    for (std::vector<Visit> path{{root}}; !path.empty();) {
      Visit& visit = path.back();
      ModelNode& node = model.nodes[visit.node];
      if (visit.next_input == node.inputs.size()) {
        states[visit.node] = State::kPlaced;
        sorted.push_back(std::move(node));
        path.pop_back();
        continue;
      }
      states[visit.node] = State::kOnPath;
      const std::string& name = node.inputs[visit.next_input++];
      const int producer = name.empty() ? kGiven : producers.at(name);
      if (producer == kGiven || states[producer] == State::kPlaced) continue;
      if (states[producer] == State::kOnPath) {
        throw bad_input("{}: a graph must have no cycle, but its input '{}' depends on its own result", node,
                        name);
      }
      path.push_back({producer});
    }
  }
  model.nodes = std::move(sorted);
}

}  // namespace tenon::onnx
