#include "passes/rules.h"
#include "reference/formulas.h"

namespace tenon::passes {
namespace {

std::optional<ir::Sizes> formulas_of(const ir::Graph& graph, ir::Value value) {
  if (const ir::Tensor* constant = graph.constant(value)) return reference::to_formulas(*constant);
  const ir::Node* node = graph.producer(value);
  if (node == nullptr || node->as<ir::Sizes>() == nullptr) return std::nullopt;
  return *node->as<ir::Sizes>();
}

}  // namespace

Replacement fold_shape_chain(Rewriter& rewriter, const Match& node) {
  if (node.inputs.empty() || node.type.dtype != DType::kInt64) return std::nullopt;
  std::vector<ir::Sizes> operands;
  for (const ir::Value input : node.inputs) {
    std::optional<ir::Sizes> operand = formulas_of(rewriter.graph(), input);
    if (!operand) return std::nullopt;
    operands.push_back(std::move(*operand));
  }
  std::optional<ir::Sizes> result = reference::evaluate_formulas(node.op, operands, node.type);
  if (!result) return std::nullopt;
  return rewriter.add(std::move(*result), {}, node.sources);
}

}  // namespace tenon::passes
