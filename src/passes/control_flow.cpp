#include "passes/control_flow.h"

#include <algorithm>

#include "base/error.h"
#include "ir/flow.h"
#include "passes/dead_code.h"
#include "passes/specialize.h"

namespace tenon::passes {
namespace {

using Values = std::vector<ir::Value>;

// Appends the live nodes and the guards of `from`, and returns its outputs.
Values splice(const ir::Graph& from, std::span<const ir::Value> inputs, ir::Graph& to) {
  Values copies(from.value_count());
  for (size_t i = 0; i < inputs.size(); ++i) copies[from.inputs()[i].value.number] = inputs[i];
  for (const ir::Guard& guard : from.guards()) to.require(guard);
  const std::vector<int> uses = count_live_uses(from);
  for (ir::Node node : from.nodes()) {
    if (uses[node.output().number] == 0) continue;
    for (ir::Value& input : node.inputs) input = copies[input.number];
    copies[node.output().number] = to.add(node.op, node.inputs, node.sources);
  }
  Values outputs;
  for (const ir::Port& output : from.outputs()) outputs.push_back(copies[output.value.number]);
  return outputs;
}

class FlowRewriter {
 public:
  FlowRewriter(const ir::Graph& graph, ThreadPool& pool, Trace& trace)
      : graph_(graph), result_(graph.empty_copy()), pool_(pool), trace_(trace) {}

  ir::Graph run() && {
    copy_live_nodes(graph_, result_, {},
                    [&](const ir::Node& node, Values inputs) { return copy(node, std::move(inputs)); });
    return std::move(result_);
  }

 private:
  bool may_rewrite(std::string_view name) {
    if (trace_.is_at_limit()) return false;
    trace_.rewrites.push_back(name);
    return true;
  }

  ir::Value copy(const ir::Node& node, Values inputs) {
    if (node.as<ir::Result>() != nullptr && inlined_.contains(node.inputs[0]))
      return stand_in(node, inlined_[node.inputs[0]][node.as<ir::Result>()->position]);
    ir::Op op = node.op;
    if (auto* loop = std::get_if<ir::Loop>(&op))
      loop->body = simplified(loop->body, inputs, 2 + loop->states, 1 + loop->states);
    if (auto* branch = std::get_if<ir::If>(&op)) {
      const size_t count = branch->then_branch->inputs().size();
      const ir::Tensor* condition = result_.constant(inputs[0]);
      if (condition != nullptr && may_rewrite("inline_branch")) {
        inlined_[node.output()] =
            condition->to_vector<int64_t>()[0] != 0
                ? splice(*branch->then_branch, std::span(inputs).subspan(1, count), result_)
                : splice(*branch->else_branch, std::span(inputs).subspan(1 + count), result_);
        return inputs[0];
      }
      branch->else_branch = simplified(branch->else_branch, inputs, 1 + count, 0);
      branch->then_branch = simplified(branch->then_branch, inputs, 1, 0);
    }
    return result_.add(std::move(op), std::move(inputs), node.sources);
  }

  // An output of an inlined branch, in the type of the Result that read it.
  ir::Value stand_in(const ir::Node& node, ir::Value value) {
    const ir::Result& op = *node.as<ir::Result>();
    ir::BindSizes binding;
    ir::Sizes sizes{{std::ssize(op.fresh_axes)}};
    for (const int64_t axis : op.fresh_axes) {
      binding.symbols.push_back(op.type.shape[axis]);
      sizes.values.push_back(result_.shape(value)[axis]);
    }
    if (!sizes.values.empty()) result_.add(binding, {result_.add(sizes, {}, node.sources)}, node.sources);
    return result_.add(ir::Reshape{op.type.shape}, {value}, node.sources);
  }

  // The sub-graph's inputs from `first_capture` on are `operands` from `first_operand` on. Those that are
  // constants or formulas move inside, and those that it does not read are dropped.
  ir::Subgraph simplified(const ir::Subgraph& subgraph, Values& operands, size_t first_operand,
                          size_t first_capture) {
    ir::Graph inner;
    inner.symbols = result_.symbols;
    inner.layers = result_.layers;
    const std::vector<int> uses = count_live_uses(*subgraph);
    Values inputs;
    auto operand = operands.begin() + static_cast<ptrdiff_t>(first_operand);
    for (const ir::Port& port : subgraph->inputs()) {
      const bool is_capture = inputs.size() >= first_capture;
      const ir::Node* source = is_capture ? result_.producer(*operand) : nullptr;
      if (source != nullptr && source->inputs.empty() && may_rewrite("sink_constant")) {
        inputs.push_back(inner.add(source->op, {}, source->sources));
        operand = operands.erase(operand);
      } else if (is_capture && uses[port.value.number] == 0 && may_rewrite("drop_capture")) {
        inputs.emplace_back();
        operand = operands.erase(operand);
      } else {
        inputs.push_back(inner.add_input(port.name, subgraph->type(port.value)));
        if (is_capture) ++operand;
      }
    }
    const Values outputs = splice(*subgraph, inputs, inner);
    for (size_t i = 0; i < outputs.size(); ++i) inner.add_output(subgraph->outputs()[i].name, outputs[i]);
    const size_t rewrites = trace_.rewrites.size();
    try {
      inner = simplify(inner, pool_, trace_);
      result_.symbols = inner.symbols;
    } catch (const Error& error) {
      // Folding has met an error, such as an index out of range, that counts only if the sub-graph runs.
      if (error.kind() != ErrorKind::kBadInput) throw;
      trace_.rewrites.resize(rewrites);
    }
    return ir::Subgraph(std::move(inner));
  }

  const ir::Graph& graph_;
  ir::Graph result_;
  ThreadPool& pool_;
  Trace& trace_;
  std::map<ir::Value, Values> inlined_;  // By the old token.
};

std::optional<ir::Shape> sizes_in(const ir::Graph& graph, ir::Value value) {
  if (const ir::Tensor* constant = graph.constant(value)) return ir::to_shape(constant->to_vector<int64_t>());
  const ir::Node* node = graph.producer(value);
  if (node == nullptr || node->as<ir::Sizes>() == nullptr) return std::nullopt;
  return node->as<ir::Sizes>()->values;
}

ir::Graph substitute_known_sizes(ir::Graph graph, Trace& trace) {
  ir::Shape values;
  for (int symbol = 0; symbol < std::ssize(graph.symbols); ++symbol)
    values.push_back(ir::Dim::symbol(symbol));
  ir::Graph guarded = graph;
  std::set<ir::Value> known;
  for (const ir::Node& node : graph.nodes()) {
    const auto* binding = node.as<ir::BindSizes>();
    const std::optional<ir::Shape> sizes =
        binding != nullptr ? sizes_in(graph, node.inputs[0]) : std::nullopt;
    if (!sizes || trace.is_at_limit()) continue;
    if (std::ranges::any_of(*sizes,
                            [&](const ir::Dim& size) { return size.with_symbols(values).is_unwieldy(); }))
      continue;
    trace.rewrites.emplace_back("substitute_known_sizes");
    known.insert(node.output());
    for (size_t i = 0; i < sizes->size(); ++i) {
      values[ir::symbol_number(binding->symbols[i])] = (*sizes)[i].with_symbols(values);
      guarded.require({ir::Guard::Relation::kAtMost, 0, (*sizes)[i],
                       fmt::format("node {} needs no negative size", graph.describe(node.sources))});
    }
  }
  if (known.empty()) return graph;
  ir::Graph without = guarded.empty_copy();
  copy_live_nodes(guarded, without, {}, [&](const ir::Node& node, Values inputs) {
    return known.contains(node.output()) ? inputs[0] : without.add(node.op, std::move(inputs), node.sources);
  });
  return substitute(without, values, graph.symbols);
}

}  // namespace

ir::Graph simplify_flow(ir::Graph graph, ThreadPool& pool, Trace& trace) {
  if (!ir::has_control(graph)) return graph;
  return substitute_known_sizes(FlowRewriter(graph, pool, trace).run(), trace);
}

}  // namespace tenon::passes
