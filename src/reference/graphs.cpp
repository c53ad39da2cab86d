// Runs whole graphs: the order of nodes, control flow, and the binding of symbols.

#include "base/error.h"
#include "ir/flow.h"
#include "reference/interpreter.h"

namespace tenon::reference {
namespace {

using Tensors = std::vector<ir::Tensor>;
using Operands = std::span<const ir::Tensor>;

void check_inputs(const ir::Graph& graph, Operands inputs, const ir::Bindings& bindings) {
  if (inputs.size() != graph.inputs().size()) {
    throw bad_input("the graph has {} inputs, but was given {}", graph.inputs().size(), inputs.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ir::Port& port = graph.inputs()[i];
    const ir::TensorType expected{graph.type(port.value).dtype,
                                  ir::to_shape(ir::evaluate(graph.shape(port.value), bindings))};
    if (inputs[i].type() != expected) {
      throw bad_input("input '{}' must be {}, but is {}", port.name, expected, inputs[i].type());
    }
  }
}

// By value number.
std::vector<int> count_uses(const ir::Graph& graph) {
  std::vector<int> uses;
  for (const std::vector<int>& users : ir::find_users(graph)) uses.push_back(static_cast<int>(users.size()));
  for (const ir::Port& output : graph.outputs()) ++uses[output.value.number];
  return uses;
}

int64_t scalar(const ir::Tensor& tensor) { return tensor.to_vector<int64_t>().at(0); }

// The values that one output of a loop's body has had.
class Stack {
 public:
  explicit Stack(const ir::TensorType& type) : dtype_(type.dtype), shape_(type.rank()) {}

  void push(const ir::Tensor& tensor) {
    if (count_++ > 0 && tensor.shape() != shape_) {
      throw bad_input("it needs one shape for a scanned value, but found {} and then {}", bracketed(shape_),
                      bracketed(tensor.shape()));
    }
    shape_ = tensor.shape();
    bytes_ += tensor.bytes().text();
  }

  ir::Tensor finish() && {
    shape_.insert(shape_.begin(), count_);
    return {dtype_, std::move(shape_), Bytes(std::move(bytes_))};
  }

 private:
  DType dtype_;
  ir::Extents shape_;
  int64_t count_ = 0;
  std::string bytes_;
};

class Interpreter {
 public:
  Interpreter(const ir::Graph& root, ir::Bindings bindings, ThreadPool& pool, Observer& observer)
      : root_(root), bindings_(std::move(bindings)), pool_(pool), observer_(observer) {
    bindings_.resize(std::max(bindings_.size(), root.symbols.size()));
  }

  Tensors run(const ir::Graph& graph, Operands inputs) {
    check_inputs(graph, inputs, bindings_);
    const ir::Binders binders(graph);
    const auto check_guards_after = [&](int position) {
      for (const ir::Guard& guard : graph.guards()) {
        if (binders.last_of(guard) == position) guard.check(bindings_);
      }
      observer_.bound(graph, bindings_);
    };
    check_guards_after(-1);

    // A token holds all the results that it stands for.
    std::vector<Tensors> values(graph.value_count());
    std::vector<int> uses_left = count_uses(graph);
    const auto define = [&](ir::Value value, Tensors tensors) {
      if (tensors.size() == 1) observer_.defined(graph, value, tensors.front());
      if (uses_left[value.number] > 0) values[value.number] = std::move(tensors);
    };
    for (size_t i = 0; i < inputs.size(); ++i) define(graph.inputs()[i].value, {inputs[i]});
    for (const ir::Node& node : graph.nodes()) {
      Tensors operands;
      for (const ir::Value input : node.inputs) {
        operands.insert(operands.end(), values[input.number].begin(), values[input.number].end());
        if (--uses_left[input.number] == 0) values[input.number] = {};
      }
      observer_.will_evaluate(graph, node, bindings_);
      define(node.output(),
             with_context("node " + root_.describe(node.sources), [&] { return run(node, operands); }));
      if (!ir::symbols_bound_by(node.op).empty()) check_guards_after(graph.position(node.output()));
    }
    observer_.finished(graph);

    Tensors outputs;
    for (const ir::Port& output : graph.outputs()) outputs.push_back(values[output.value.number].front());
    return outputs;
  }

 private:
  Tensors run(const ir::Node& node, Operands operands) {
    if (const auto* branch = node.as<ir::If>()) return run(*branch, operands);
    if (const auto* loop = node.as<ir::Loop>()) return run(*loop, operands);
    if (const auto* result = node.as<ir::Result>()) {
      const ir::Tensor& tensor = operands[result->position];
      return {tensor.reshaped(ir::bind_result(*result, tensor.shape(), bindings_))};
    }
    if (const auto* binding = node.as<ir::BindSizes>()) {
      ir::bind_sizes(*binding, operands[0].to_vector<int64_t>(), bindings_);
      return {};
    }
    return evaluate(node.op, operands, bindings_, pool_);
  }

  Tensors run(const ir::If& op, Operands operands) {
    return scalar(operands[0]) != 0
               ? enter(*op.then_branch, operands.subspan(1, op.then_branch->inputs().size()))
               : enter(*op.else_branch, operands.last(op.else_branch->inputs().size()));
  }

  Tensors run(const ir::Loop& op, Operands operands) {
    const ir::Graph& body = *op.body;
    std::vector<Stack> stacks;
    for (const ir::Port& output : std::span(body.outputs()).subspan(1 + op.states))
      stacks.emplace_back(body.type(output.value));
    Tensors inputs(operands.begin() + 1, operands.end());
    bool goes_on = scalar(operands[1]) != 0;
    for (int64_t trip = 0; goes_on && trip < scalar(operands[0]); ++trip) {
      inputs[0] = ir::Tensor::from<int64_t>(DType::kInt64, {}, {trip});
      const Tensors outputs = enter(body, inputs);
      goes_on = scalar(outputs[0]) != 0;
      std::copy_n(outputs.begin() + 1, op.states, inputs.begin() + 1);
      for (size_t i = 0; i < stacks.size(); ++i) stacks[i].push(outputs[1 + op.states + i]);
    }
    Tensors results(inputs.begin() + 1, inputs.begin() + 1 + op.states);
    for (Stack& stack : stacks) results.push_back(std::move(stack).finish());
    return results;
  }

  Tensors enter(const ir::Graph& graph, Operands inputs) {
    for (size_t i = 0; i < inputs.size(); ++i)
      ir::bind_lone_symbols(graph.shape(graph.inputs()[i].value), inputs[i].shape(), bindings_);
    return run(graph, inputs);
  }

  const ir::Graph& root_;
  ir::Bindings bindings_;
  ThreadPool& pool_;
  Observer& observer_;
};

}  // namespace

Tensors run(const ir::Graph& graph, Operands inputs, const ir::Bindings& bindings, ThreadPool& pool,
            Observer* observer) {
  Observer nobody;
  return Interpreter(graph, bindings, pool, observer != nullptr ? *observer : nobody).run(graph, inputs);
}

}  // namespace tenon::reference
