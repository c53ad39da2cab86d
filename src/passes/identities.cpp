#include <algorithm>

#include "base/overloaded.h"
#include "passes/rules.h"

namespace tenon::passes {
namespace {

bool all_are(const auto& values, int64_t wanted) {
  return std::ranges::all_of(values, [&](const auto& value) { return value == wanted; });
}

// Given that the result has the type of the first operand.
bool keeps_elements(const Match& node) {
  return std::visit(Overloaded{
                        [](const ir::Cast&) { return true; },
                        [](const ir::Bitcast&) { return true; },
                        [](const ir::Reshape&) { return true; },
                        [](const ir::Broadcast&) { return true; },
                        [](const ir::Concat&) { return true; },
                        [](const ir::Reduce&) { return true; },
                        [](const ir::Transpose& op) { return std::ranges::is_sorted(op.permutation); },
                        [](const ir::Slice& op) { return all_are(op.starts, 0) && all_are(op.steps, 1); },
                        [](const ir::Pad& op) { return all_are(op.before, 0); },
                        [](const auto&) { return false; },
                    },
                    node.op);
}

}  // namespace

Replacement remove_identity(Rewriter& rewriter, const Match& node) {
  if (node.inputs.empty() || rewriter.graph().type(node.inputs[0]) != node.type) return std::nullopt;
  return keeps_elements(node) ? Replacement(node.inputs[0]) : std::nullopt;
}

}  // namespace tenon::passes
