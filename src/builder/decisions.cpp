#include "builder/decisions.h"

#include <algorithm>
#include <map>

#include "base/format.h"
#include "builder/samples.h"
#include "ir/flow.h"
#include "reference/interpreter.h"

namespace tenon::builder {
namespace {

using ir::ScalarOp;

bool can_jump(const ir::Graph& graph, const ir::Node& node) {
  if (ir::is_control(node.op)) return false;
  if (!is_float(graph.type(node.output()).dtype) || node.as<ir::Quantize>() != nullptr) return true;
  const auto* elementwise = node.as<ir::Elementwise>();
  const auto steps = {ScalarOp::kFloor, ScalarOp::kCeil, ScalarOp::kRound, ScalarOp::kRem};
  return elementwise != nullptr && std::ranges::count(steps, elementwise->op) > 0;
}

// By decision: the floats that it reads and that arithmetic has made. Others are the same on both sides.
std::map<ir::Value, std::vector<ir::Value>> find_decisions(const ir::Graph& graph, bool has_rounded_inputs) {
  std::vector<bool> is_rounded(graph.value_count(), has_rounded_inputs);
  std::map<ir::Value, std::vector<ir::Value>> decisions;
  for (const ir::Node& node : graph.nodes()) {
    std::vector<ir::Value> rounded = node.inputs;
    std::erase_if(rounded, [&](ir::Value input) {
      return !is_rounded[input.number] || !is_float(graph.type(input).dtype);
    });
    is_rounded[node.output().number] = !rounded.empty() || !only_moves(node);
    if (!rounded.empty() && can_jump(graph, node)) decisions[node.output()] = rounded;
  }
  return decisions;
}

bool decides_on_rounded(const ir::Graph& graph, bool has_rounded_inputs) {
  for (const ir::Node& node : graph.nodes()) {
    for (const ir::Graph* subgraph : ir::subgraphs_of(node.op)) {
      if (decides_on_rounded(*subgraph, true)) return true;
    }
  }
  return !find_decisions(graph, has_rounded_inputs).empty();
}

// A choice between two values passes on nothing but those.
std::span<const ir::Value> passed_on_by(const ir::Node& node) {
  return std::span(node.inputs).subspan(ir::applies(node.op, ScalarOp::kSelect) ? 1 : 0);
}

class Follower : public reference::Observer {
 public:
  std::map<ir::Value, ir::Tensor> decided;

  void defined(const ir::Graph& /*graph*/, ir::Value value, ir::Tensor& tensor) override {
    if (const auto entry = decided.find(value); entry != decided.end()) tensor = entry->second;
  }
};

class Shaker : public reference::Observer {
 public:
  explicit Shaker(Shaking shaking) : shaking_(shaking) {}

  void defined(const ir::Graph& graph, ir::Value value, ir::Tensor& tensor) override {
    const ir::Node* node = graph.producer(value);
    if (node != nullptr && !only_moves(*node) && !can_jump(graph, *node))
      tensor = jittered(tensor, amount_for(tensor.dtype()), value.number);
  }

 private:
  float amount_for(DType dtype) const {
    if (shaking_ == Shaking::kAsFp32) return 0x1p-21F;
    return dtype == DType::kBf16 ? 0x1p-7F : dtype == DType::kFp16 ? 0x1p-10F : 0x1p-21F;
  }

  Shaking shaking_;
};

}  // namespace

bool only_moves(const ir::Node& node) {
  return node.inputs.empty() || node.as<ir::Reshape>() != nullptr || node.as<ir::Transpose>() != nullptr ||
         node.as<ir::Broadcast>() != nullptr || node.as<ir::Slice>() != nullptr ||
         node.as<ir::Concat>() != nullptr || node.as<ir::Gather>() != nullptr;
}

std::vector<ir::Tensor> run_shaken(const ir::Graph& graph, std::span<const ir::Tensor> inputs,
                                   const ir::Bindings& bindings, ThreadPool& pool, Shaking shaking) {
  Shaker shaker(shaking);
  return reference::run(graph, inputs, bindings, pool, &shaker);
}

bool has_decisions(const ir::Graph& graph) { return decides_on_rounded(graph, false); }

bool can_be_upset_by_a_tie(const ir::Graph& graph) {
  if (ir::has_control(graph)) return has_decisions(graph);
  const auto decisions = find_decisions(graph, false);
  std::vector<bool> is_upset(graph.value_count());
  const auto upset = [&](ir::Value value) -> bool { return is_upset[value.number]; };
  for (const ir::Node& node : graph.nodes()) {
    is_upset[node.output().number] =
        std::ranges::any_of(passed_on_by(node), upset) ||
        (decisions.contains(node.output()) && node.as<ir::Quantize>() == nullptr);
  }
  return std::ranges::any_of(graph.outputs(), upset, &ir::Port::value);
}

std::set<ir::Value> find_smooth_results(const ir::Graph& graph, const std::set<ir::Value>& changed) {
  std::set<ir::Value> affected = changed, upset;
  const auto is_affected = [&](ir::Value value) { return affected.contains(value); };
  // A choice between values that do not change, as of indices in an ArgMax, changes by its condition alone.
  const auto sources_of = [&](const ir::Node& node) {
    return std::ranges::any_of(passed_on_by(node), is_affected) ? passed_on_by(node) : std::span(node.inputs);
  };
  for (const ir::Node& node : graph.nodes()) {
    const auto reads = [&](const std::set<ir::Value>& values) {
      return std::ranges::any_of(sources_of(node), [&](ir::Value input) { return values.contains(input); });
    };
    if (!reads(affected)) continue;
    affected.insert(node.output());
    if (reads(upset) || can_jump(graph, node)) upset.insert(node.output());
  }

  std::set<ir::Value> results;
  for (const ir::Port& output : graph.outputs()) results.insert(output.value);
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (upset.contains(node->output()) && results.erase(node->output()) > 0)
      results.insert(sources_of(*node).begin(), sources_of(*node).end());
  }
  std::erase_if(results, [&](ir::Value value) { return !affected.contains(value); });
  return results;
}

ir::Graph expose_decisions(ir::Graph graph) {
  std::set<ir::Value> exposed;
  for (const ir::Port& output : graph.outputs()) exposed.insert(output.value);
  for (auto [decision, values] : find_decisions(graph, false)) {
    values.push_back(decision);
    for (const ir::Value value : values) {
      if (exposed.insert(value).second)
        graph.add_output(
            fmt::format("%{} of {}", value.number, graph.describe(graph.producer(value)->sources)), value);
    }
  }
  return graph;
}

std::vector<ir::Tensor> follow_decisions(const ir::Graph& exposed, std::span<const ir::Tensor> inputs,
                                         std::span<const ir::Tensor> outputs, const ir::Bindings& bindings,
                                         ThreadPool& pool) {
  const auto decisions = find_decisions(exposed, false);
  Follower follower;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (decisions.contains(exposed.outputs()[i].value))
      follower.decided[exposed.outputs()[i].value] = outputs[i];
  }
  return reference::run(exposed, inputs, bindings, pool, &follower);
}

}  // namespace tenon::builder
