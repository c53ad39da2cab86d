#pragma once

// Scaled dot-product attention, for all the operators that are a form of it.

#include <optional>

#include "import/onnx/expr.h"

namespace tenon::onnx {

// [batch, length, heads * width] -> [batch, heads, length, width]
Expr split_heads(const Expr& x, const ir::Dim& heads);
// The reverse.
Expr merge_heads(const Expr& x);

// [batch, heads, queries, width] x [batch, key heads, keys, width] -> [batch, heads, queries, keys].
// Neighbouring heads share a key head. The default scale is 1 / sqrt(width).
Expr attention_scores(const Expr& queries, const Expr& keys, std::optional<double> scale = std::nullopt);

// [batch, heads, queries, keys] x [batch, key heads, keys, width] -> [batch, heads, queries, width]
Expr weigh_values(const Expr& weights, const Expr& values);

// For each of the scores, how far its key lies after its query: a causal mask hides those above 0. `offset`,
// an int64 scalar or [batch, 1, 1, 1], is the first query's position among the keys.
Expr key_distances(const Expr& scores, const Expr& offset);

// A bias of the scores' type, which is 0 where `is_visible` and otherwise minus infinity.
Expr hiding_bias(const Expr& is_visible, const Expr& scores);

}  // namespace tenon::onnx
