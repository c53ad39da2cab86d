#include "reference/interpreter.h"

#include <numeric>

#include "base/error.h"
#include "reference/kernels.h"

namespace tenon::reference {
namespace {

ir::Tensor compute(const ir::Constant& op, const Call& /*call*/) { return op.value; }

ir::Tensor compute(const ir::Sizes& op, const Call& call) {
  return ir::Tensor::from(call.dtype, call.shape, ir::evaluate(op.values));
}

ir::Tensor compute(const ir::Iota& op, const Call& call) {
  std::vector<int64_t> values(op.length.constant());
  std::iota(values.begin(), values.end(), 0);
  return ir::Tensor::from(call.dtype, call.shape, values);
}

void check_inputs(const ir::Graph& graph, std::span<const ir::Tensor> inputs, const ir::Bindings& bindings) {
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
  for (const ir::Guard& guard : graph.guards()) guard.check(bindings);
}

// By value number.
std::vector<int> count_uses(const ir::Graph& graph) {
  std::vector<int> uses;
  for (const std::vector<int>& users : ir::find_users(graph)) uses.push_back(static_cast<int>(users.size()));
  for (const ir::Port& output : graph.outputs()) ++uses[output.value.number];
  return uses;
}

}  // namespace

std::vector<ir::Tensor> evaluate(const ir::Op& op, std::span<const ir::Tensor> operands,
                                 const ir::Bindings& bindings, ThreadPool& pool) {
  // With every size known, the typing rules also prove that all reads are in range.
  const ir::Op bound = ir::with_symbols(op, ir::to_shape(bindings));
  std::vector<ir::TensorType> types;
  for (const ir::Tensor& operand : operands) types.push_back(operand.type());
  const ir::TensorType type = ir::infer_types(bound, types).front();

  const Call call{operands, type.dtype, ir::evaluate(type.shape), pool};
  if (ir::product(call.shape) == 0) return {ir::Tensor(call.dtype, call.shape, {})};
  return {std::visit([&](const auto& alternative) { return compute(alternative, call); }, bound)};
}

std::vector<ir::Tensor> run(const ir::Graph& graph, std::span<const ir::Tensor> inputs,
                            const ir::Bindings& bindings, ThreadPool& pool) {
  check_inputs(graph, inputs, bindings);
  std::vector<ir::Tensor> values(graph.value_count());
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs()[i].value.number] = inputs[i];

  std::vector<int> uses_left = count_uses(graph);
  for (const ir::Node& node : graph.nodes()) {
    std::vector<ir::Tensor> operands;
    for (const ir::Value input : node.inputs) {
      operands.push_back(values[input.number]);
      if (--uses_left[input.number] == 0) values[input.number] = {};
    }
    const std::vector<ir::Tensor> results = with_context(
        "node " + graph.describe(node.sources), [&] { return evaluate(node.op, operands, bindings, pool); });
    for (size_t i = 0; i < results.size(); ++i) {
      if (uses_left[node.outputs[i].number] > 0) values[node.outputs[i].number] = results[i];
    }
  }

  std::vector<ir::Tensor> outputs;
  for (const ir::Port& output : graph.outputs()) outputs.push_back(values[output.value.number]);
  return outputs;
}

}  // namespace tenon::reference
