#include "lowering/partition.h"

#include <algorithm>

#include "base/format.h"
#include "ir/flow.h"
#include "lowering/stages.h"

namespace tenon::lowering {
namespace {

using Guards = std::vector<ir::Guard>;

// Those that share a symbol with the graph, or with another of them.
void require_connected(ir::Graph& graph, const Guards& guards) {
  ir::Symbols symbols = ir::symbols_in(graph);
  for (size_t known = 0; known != symbols.size();) {
    known = symbols.size();
    for (const ir::Guard& guard : guards) {
      ir::Symbols own = ir::symbols_in(guard);
      if (std::ranges::none_of(own, [&](int symbol) { return symbols.contains(symbol); })) continue;
      graph.require(guard);
      symbols.merge(own);
    }
  }
}

void note_releases(runtime::Block& block) {
  std::set<int> read_later(block.outputs.begin(), block.outputs.end());
  for (auto action = block.actions.rbegin(); action != block.actions.rend(); ++action) {
    for (const std::vector<int>* slots : {&action->inputs, &action->outputs}) {
      for (const int slot : *slots) {
        if (read_later.insert(slot).second) action->released.push_back(slot);
      }
    }
  }
}

class BlockWriter {
 public:
  BlockWriter(const ir::Graph& model, const ir::Graph& graph, Guards checked, Partition& partition)
      : model_(model),
        graph_(graph),
        partition_(partition),
        stages_(assign_stages(graph)),
        users_(ir::find_users(graph)),
        binders_(graph),
        unchecked_(graph.guards()),
        checked_(std::move(checked)) {}

  // Returns the block's position.
  int write() && {
    for (const ir::Port& input : graph_.inputs()) {
      slots_[input.value] = block_.slots++;
      block_.input_types.push_back(graph_.type(input.value));
    }
    if (&graph_ == &model_) partition_.guards = take_checkable_guards();
    check_guards();

    std::map<int, std::vector<const ir::Node*>> by_stage;
    for (const ir::Node& node : graph_.nodes()) {
      if (!is_literal(node)) by_stage[stage_of(node.output())].push_back(&node);
    }
    for (const auto& [stage, nodes] : by_stage) {
      if (stage % 2 == 1) {
        add_part(stage, nodes);
      } else {
        for (const ir::Node* node : nodes) add_control(*node);
      }
    }
    for (const ir::Port& output : graph_.outputs()) {
      block_.outputs.push_back(slot_of(output.value));
      block_.output_types.push_back(graph_.type(output.value));
    }
    note_releases(block_);
    partition_.script.blocks.push_back(std::move(block_));
    return static_cast<int>(partition_.script.blocks.size()) - 1;
  }

 private:
  int stage_of(ir::Value value) const { return stages_[graph_.position(value)]; }

  // Returns the slot of its first output.
  int add_action(runtime::Action::Work work, std::vector<int> inputs, size_t outputs,
                 ir::Sources sources = {}) {
    runtime::Action& action = block_.actions.emplace_back(
        runtime::Action{std::move(work), std::move(inputs), {}, std::move(sources)});
    while (action.outputs.size() < outputs) action.outputs.push_back(block_.slots++);
    return block_.slots - static_cast<int>(outputs);
  }

  // A literal gets one when the host first needs it.
  int slot_of(ir::Value value) {
    if (const auto known = slots_.find(value); known != slots_.end()) return known->second;
    const ir::Node& node = *graph_.producer(value);
    return slots_[value] = node.as<ir::Sizes>() != nullptr
                               ? add_action(*node.as<ir::Sizes>(), {}, 1)
                               : add_action(std::get<ir::Constant>(node.op), {}, 1);
  }

  std::vector<int> slots_of(const std::vector<ir::Value>& values) {
    std::vector<int> slots;
    for (const ir::Value value : values) slots.push_back(slot_of(value));
    return slots;
  }

  Guards take_checkable_guards() {
    Guards ready;
    std::erase_if(unchecked_, [&](const ir::Guard& guard) {
      if (!std::ranges::includes(performed_, binders_.of(ir::symbols_in(guard)))) return false;
      ready.push_back(guard);
      checked_.push_back(guard);
      return true;
    });
    return ready;
  }

  void check_guards() {
    if (Guards ready = take_checkable_guards(); !ready.empty())
      add_action(runtime::CheckGuards{std::move(ready)}, {}, 0);
  }

  int add_block(const ir::Subgraph& subgraph) {
    return BlockWriter(model_, *subgraph, checked_, partition_).write();
  }

  // A token's slot is that of its first result.
  void add_control(const ir::Node& node) {
    std::vector<int> inputs = slots_of(node.inputs);
    int& slot = slots_[node.output()];
    if (const auto* branch = node.as<ir::If>()) {
      slot = add_action(runtime::Branch{add_block(branch->then_branch), add_block(branch->else_branch)},
                        inputs, branch->then_branch->outputs().size(), node.sources);
    } else if (const auto* loop = node.as<ir::Loop>()) {
      slot = add_action(runtime::Repeat{add_block(loop->body), loop->states}, inputs,
                        loop->body->outputs().size() - 1, node.sources);
    } else if (const auto* result = node.as<ir::Result>()) {
      slot = add_action(*result, {inputs[0] + static_cast<int>(result->position)}, 1, node.sources);
    } else {
      add_action(std::get<ir::BindSizes>(node.op), inputs, 0, node.sources);
    }
    performed_.insert(graph_.position(node.output()));
    check_guards();
  }

  // A node without inputs is copied into each part that reads it.
  bool is_needed_outside(const ir::Node& node, int stage) const {
    const auto is_outside = [&](int user) {
      return node.inputs.empty() ? stages_[user] % 2 == 0 : stages_[user] != stage;
    };
    return std::ranges::any_of(users_[node.output().number], is_outside) ||
           std::ranges::count(graph_.outputs(), node.output(), &ir::Port::value) > 0;
  }

  void add_part(int stage, const std::vector<const ir::Node*>& nodes) {
    Part part{{}, &graph_};
    part.graph.symbols = model_.symbols;
    part.graph.layers = model_.layers;
    std::map<ir::Value, ir::Value> copies;
    const auto copy_of = [&](ir::Value value) {
      if (const auto known = copies.find(value); known != copies.end()) return known->second;
      const ir::Node* producer = graph_.producer(value);
      if (producer != nullptr && producer->inputs.empty())
        return copies[value] = part.graph.add(producer->op, {}, producer->sources);
      part.inputs.push_back(value);
      return copies[value] = part.graph.add_input(name_of(value), graph_.type(value));
    };
    std::vector<ir::Value> outputs;
    for (const ir::Node* node : nodes) {
      std::vector<ir::Value> inputs;
      for (const ir::Value input : node->inputs) inputs.push_back(copy_of(input));
      const ir::Value copy = copies[node->output()] =
          part.graph.add(node->op, std::move(inputs), node->sources);
      if (!is_needed_outside(*node, stage)) continue;
      part.graph.add_output(name_of(node->output()), copy);
      outputs.push_back(node->output());
    }
    if (outputs.empty()) return;
    require_connected(part.graph, checked_);
    int slot = add_action(runtime::RunPart{static_cast<int>(partition_.parts.size())}, slots_of(part.inputs),
                          outputs.size());
    for (const ir::Value output : outputs) slots_[output] = slot++;
    partition_.parts.push_back(std::move(part));
  }

  // For messages.
  std::string name_of(ir::Value value) const {
    const ir::Node* producer = graph_.producer(value);
    const bool has_layer = producer != nullptr && !producer->sources.empty();
    return fmt::format("{}%{}", has_layer ? model_.layers[producer->sources.back()].name : "", value.number);
  }

  const ir::Graph& model_;
  const ir::Graph& graph_;
  Partition& partition_;
  std::vector<int> stages_;
  std::vector<std::vector<int>> users_;
  ir::Binders binders_;
  Guards unchecked_, checked_;
  std::set<int> performed_;  // Positions of nodes.
  std::map<ir::Value, int> slots_;
  runtime::Block block_;
};

}  // namespace

Partition partition(const ir::Graph& model) {
  Partition result;
  BlockWriter(model, model, {}, result).write();
  return result;
}

}  // namespace tenon::lowering
