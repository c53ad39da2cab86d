#include <algorithm>

#include "passes/rules.h"
#include "reference/formulas.h"

namespace tenon::passes {
namespace {

// A larger result is folded only if the operands are as large: a kernel repeats a value faster than it
// reads the copies.
constexpr int64_t kMaxExpandedElements = 1 << 16;
// But padded weights, such as those of a transposed convolution, must stay constants to be packed only once.
constexpr int64_t kMaxPaddingGrowth = 16;
// A model with more weights keeps them as narrow as it stores them, or its build would take several times its
// size in memory.
constexpr int64_t kMaxWidenedWeights = int64_t{1} << 27;

}  // namespace

Replacement fold_constants(Rewriter& rewriter, const Match& node) {
  if (node.as<ir::Constant>() != nullptr || reference::uses_symbols(node.op)) return std::nullopt;
  std::vector<ir::Tensor> operands;
  int64_t elements = 0;
  for (const ir::Value input : node.inputs) {
    const ir::Tensor* operand = rewriter.graph().constant(input);
    if (operand == nullptr) return std::nullopt;
    operands.push_back(*operand);
    elements += operand->size();
  }
  const bool widens = !operands.empty() && size_of(node.type.dtype) > size_of(operands[0].dtype());
  if (widens && elements > kMaxExpandedElements && rewriter.weight_count() > kMaxWidenedWeights)
    return std::nullopt;
  if (node.as<ir::Pad>() != nullptr) elements *= kMaxPaddingGrowth;
  if (ir::product(node.type.shape).constant() > std::max(elements, kMaxExpandedElements)) return std::nullopt;
  return rewriter.add(ir::Constant{rewriter.evaluate(node.op, operands)}, {}, node.sources);
}

}  // namespace tenon::passes
