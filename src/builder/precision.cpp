#include "builder/precision.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/system.h"
#include "lowering/fusion.h"

namespace tenon::builder {
namespace {

using ir::ScalarOp;

bool applies(const ir::Node& node, std::initializer_list<ScalarOp> ops) {
  const auto* elementwise = node.as<ir::Elementwise>();
  return elementwise != nullptr && std::ranges::count(ops, elementwise->op) > 0;
}

// Any routine but one that only moves elements. Its operands and result stay in FP32.
bool is_exact_routine(const ir::Node& node) {
  const auto* scatter = node.as<ir::Scatter>();
  return scatter != nullptr ? scatter->kind != ir::ScatterKind::kReplace : lowering::is_routine(node);
}

bool ends_chains(const ir::Node& node) {
  return lowering::is_heavy(node) && (!lowering::is_routine(node) || node.as<ir::Recurrence>() != nullptr);
}

bool exceeds_fp16(const ir::Tensor& tensor) {
  return tensor.dtype() == DType::kFp32 && std::ranges::any_of(tensor.elements<float>(), [](float value) {
           return std::abs(value) > ir::kLargestFp16 && std::isfinite(value);
         });
}

bool can_be_huge(const ir::Graph& graph, const ir::Node& node) {
  if (const auto* constant = node.as<ir::Constant>()) return exceeds_fp16(constant->value);
  if (node.as<ir::Cumulate>() != nullptr) return true;
  if (const auto* reduce = node.as<ir::Reduce>())
    return reduce->kind == ir::ReduceKind::kSum || reduce->kind == ir::ReduceKind::kProduct;
  if (node.as<ir::Cast>() != nullptr)
    return size_of(graph.type(node.inputs[0]).dtype) > 1 && !is_float(graph.type(node.inputs[0]).dtype);
  if (node.as<ir::Bitcast>() != nullptr) return true;
  const bool squares = applies(node, {ScalarOp::kMul}) && node.inputs[0] == node.inputs[1];
  return squares ||
         applies(node, {ScalarOp::kExp, ScalarOp::kExpm1, ScalarOp::kSinh, ScalarOp::kCosh, ScalarOp::kPow});
}

// Whether the result depends on an operand's smallest values or last digits.
bool is_delicate(const ir::Node& node, size_t operand) {
  if (const auto* cast = node.as<ir::Cast>()) return !is_float(cast->to);
  if (node.as<ir::Quantize>() != nullptr || node.as<ir::Bitcast>() != nullptr) return true;
  if (node.as<ir::Dequantize>() != nullptr) return operand == 1;
  if (node.as<ir::Sort>() != nullptr || node.as<ir::Suppress>() != nullptr) return true;
  return (operand == 1 && applies(node, {ScalarOp::kDiv})) ||
         applies(node, {ScalarOp::kLog, ScalarOp::kSqrt, ScalarOp::kPow, ScalarOp::kSin, ScalarOp::kCos,
                        ScalarOp::kTan, ScalarOp::kLog1p, ScalarOp::kAsin, ScalarOp::kAcos, ScalarOp::kAcosh,
                        ScalarOp::kAtanh, ScalarOp::kRem, ScalarOp::kFloor, ScalarOp::kCeil, ScalarOp::kRound,
                        ScalarOp::kEqual});
}

// By value: whether it lies on a chain from something huge, or to something delicate. Chains end at heavy
// ops, and the first kind also at ops with a bounded result.
std::vector<bool> find_wide_values(const ir::Graph& graph) {
  std::vector<bool> huge(graph.value_count());
  for (const ir::Node& node : graph.nodes()) {
    const bool ends_chain = ends_chains(node) || node.as<ir::Softmax>() != nullptr ||
                            applies(node, {ScalarOp::kSigmoid, ScalarOp::kTanh});
    const bool inherits =
        std::ranges::any_of(node.inputs, [&](ir::Value input) -> bool { return huge[input.number]; });
    huge[node.output().number] = can_be_huge(graph, node) || (inherits && !ends_chain);
  }
  std::vector<bool> wide(graph.value_count());
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const bool inherits = wide[node->output().number] && !ends_chains(*node);
    for (size_t operand = 0; operand < node->inputs.size(); ++operand) {
      if (inherits || is_delicate(*node, operand)) wide[node->inputs[operand].number] = true;
    }
    if (huge[node->output().number]) wide[node->output().number] = true;
  }
  return wide;
}

}  // namespace

std::vector<bool> find_layers(const ir::Graph& graph, const std::vector<std::string>& patterns) {
  std::vector<bool> found(graph.layers.size());
  for (const std::string& pattern : patterns) {
    bool matches_any = false;
    for (size_t layer = 0; layer < found.size(); ++layer) {
      if (matches_pattern(pattern, graph.layers[layer].name)) found[layer] = matches_any = true;
    }
    if (!matches_any) throw bad_input("no layer's name matches '{}'", pattern);
  }
  return found;
}

void choose_precision(ir::Graph& graph, Precision precision, const std::vector<bool>& pinned) {
  const auto is_pinned = [&](const ir::Node& node) {
    const auto is_huge_constant = [&](ir::Value input) {
      return graph.constant(input) != nullptr && exceeds_fp16(*graph.constant(input));
    };
    return is_exact_routine(node) ||
           std::ranges::any_of(node.sources, [&](int layer) -> bool { return pinned[layer]; }) ||
           (precision == Precision::kFp16 && lowering::is_heavy(node) &&
            std::ranges::any_of(node.inputs, is_huge_constant));
  };
  std::vector<bool> wide = find_wide_values(graph);
  // Backwards, so that a pinned node can ask for its operands in FP32.
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const DType dtype = graph.type(node->output()).dtype;
    if (dtype != DType::kFp32 && dtype != DType::kFp16) continue;
    ir::NodePrecision chosen;
    if (is_pinned(*node)) {
      for (const ir::Value input : node->inputs) wide[input.number] = true;
    } else if (precision == Precision::kFp16 || (precision == Precision::kTf32 && dtype == DType::kFp16)) {
      chosen.operands = DType::kFp16;
      if (!wide[node->output().number]) chosen.storage = DType::kFp16;
    } else {
      chosen.tf32 = precision == Precision::kTf32;
    }
    graph.set_precision(node->output(), chosen);
  }
}

}  // namespace tenon::builder
