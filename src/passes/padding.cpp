#include <algorithm>

#include "passes/rules.h"

namespace tenon::passes {
namespace {

bool is_zero(const ir::Dim& amount) { return amount == 0; }

bool only_widens_spatial_axes(const ir::Shape& amounts) {
  return amounts[0] == 0 && amounts[1] == 0 && std::ranges::all_of(amounts, ir::known_nonnegative);
}

// The window of an op that takes its padding for zeros. An average that has no padding is made such an op.
ir::Window* zero_padded_window(ir::Op& op) {
  if (auto* conv = std::get_if<ir::Conv>(&op)) return &conv->window;
  auto* pool = std::get_if<ir::Pool>(&op);
  if (pool == nullptr) return nullptr;
  if (pool->kind == ir::PoolKind::kAverage && std::ranges::all_of(pool->window.pads_before, is_zero) &&
      std::ranges::all_of(pool->window.pads_after, is_zero)) {
    pool->kind = ir::PoolKind::kAverageWithPadding;
  }
  return pool->kind == ir::PoolKind::kAverageWithPadding ? &pool->window : nullptr;
}

}  // namespace

Replacement fold_padding(Rewriter& rewriter, const Match& node) {
  const std::optional<Match> padded =
      node.inputs.empty() ? std::nullopt : rewriter.producer<ir::Pad>(node.inputs[0]);
  if (!padded) return std::nullopt;
  ir::Op op = node.op;
  ir::Window* window = zero_padded_window(op);
  const ir::Pad& pad = *padded->as<ir::Pad>();
  const ir::Tensor* fill = rewriter.graph().constant(padded->inputs[1]);
  if (window == nullptr || fill == nullptr || fill->to_vector<double>()[0] != 0) return std::nullopt;
  if (!only_widens_spatial_axes(pad.before) || !only_widens_spatial_axes(pad.after)) return std::nullopt;

  for (int axis = 0; axis < window->rank(); ++axis) {
    window->pads_before[axis] += pad.before[axis + 2];
    window->pads_after[axis] += pad.after[axis + 2];
  }
  std::vector<ir::Value> inputs = node.inputs;
  inputs[0] = padded->inputs[0];
  return rewriter.add(op, inputs, ir::merge(padded->sources, node.sources));
}

}  // namespace tenon::passes
