// ONNX Runtime's two attention operators.

#include "base/error.h"
#include "import/onnx/attention.h"
#include "import/onnx/operators.h"
#include "import/onnx/products.h"

namespace tenon::onnx {
namespace {

using ir::Dim;

// Each [batch, heads, length, width].
struct Heads {
  Expr queries, keys, values;
};

// A vector gives each sequence's end, and then, if it is twice as long, each one's start.
Expr visible_by_range(Node& node, const Expr& ranges, const Expr& scores) {
  const Dim batch = scores.size(0);
  const Dim count = ranges.size(0);
  node.require_equal((count - batch) * (count - 2 * batch) * (count - 3 * batch - 2), 0,
                     "a mask with one or two places for each sequence");
  const Expr places = ranges.cast(DType::kInt64).with_length(0, 2 * batch);
  const Expr has_starts = equal(size_value(node.emitter(), count), size_value(node.emitter(), 2 * batch));
  const Expr key = iota(node.emitter(), scores.size(3));
  return (key < places.slice(0, 0, batch).along(0, 4)) &
         (key >= where(has_starts, places.slice(0, batch, batch), 0).along(0, 4));
}

Expr visible_keys(Node& node, const Expr& mask, const Expr& scores) {
  if (mask.rank() == 1) return visible_by_range(node, mask, scores);
  if (mask.rank() == 2) return mask.split(1, {1, 1, mask.size(1)}) > 0;
  if (mask.rank() == 3) return mask.split(1, {1, mask.size(1)}) > 0;
  if (mask.rank() != 4) throw bad_input("it needs a mask of 1 to 4 axes, but was given {}", mask);
  // It covers the longest sequence, of which these queries are the end so far.
  node.require_at_most(scores.size(3), min(mask.size(2), mask.size(3)), "a mask that covers its keys");
  node.require_at_most(scores.size(2), scores.size(3), "a key for each query");
  return mask.slice(2, scores.size(3) - scores.size(2), scores.size(2)).slice(3, 0, scores.size(3)) > 0;
}

// The result, and the scores before anything is added to them.
Exprs attend(Node& node, const Heads& heads, const Dim& past_length, size_t mask_position) {
  const double scale = node.real("scale", 0);
  const Expr scores =
      attention_scores(heads.queries, heads.keys, scale == 0 ? std::nullopt : std::optional(scale));
  const double hidden = node.real("mask_filter_value", -10000);
  Expr sum = scores;
  if (const std::optional<Expr> bias = node.optional_input(5)) sum = sum + *bias;
  if (const std::optional<Expr> mask = node.optional_input(mask_position))
    sum = sum + where(visible_keys(node, *mask, scores), scores.scalar(0), hidden);
  if (node.flag("unidirectional"))
    sum = sum + hiding_bias(key_distances(scores, size_value(node.emitter(), past_length)) <= 0, scores);
  return {merge_heads(weigh_values(sum.apply(ir::Softmax{3}), heads.values)), scores};
}

Exprs projected_attention(Node& node) {
  for (const char* name : {"do_rotary", "past_present_share_buffer"}) {
    if (node.flag(name)) throw bad_input("attribute '{}' is not supported", name);
  }
  node.ignore({"rotary_embedding_dim"});
  Expr joined = multiply(node.input_of_rank(0, 3), node.input(1));
  if (const std::optional<Expr> bias = node.optional_input(2)) joined = joined + *bias;
  const std::optional<ir::Extents> given = node.find<ir::Extents>("qkv_hidden_sizes");
  const ir::Shape widths = given ? ir::to_shape(*given) : ir::Shape(3, floor_div(joined.size(2), 3));
  expect_count("qkv_hidden_sizes", widths.size(), 3);
  node.require_at_most(1, min(widths[0], min(widths[1], widths[2])), "positive hidden sizes");
  node.require_equal(widths[0] + widths[1] + widths[2], joined.size(2), "weights for all three projections");
  const auto part = [&](const Dim& start, const Dim& width) {
    return split_heads(joined.slice(2, start, width), node.positive("num_heads"));
  };
  Heads heads{part(0, widths[0]), part(widths[0], widths[1]), part(widths[0] + widths[1], widths[2])};

  Dim past_length = 0;
  if (node.optional_input(4)) {
    const Expr past = node.input_of_rank(4, 5);
    node.require_equal(past.size(0), 2, "past keys and values");
    past_length = past.size(3);
    heads.keys = concat({past.slice(0, 0, 1).squeeze({0}), heads.keys}, 2);
    heads.values = concat({past.slice(0, 1, 1).squeeze({0}), heads.values}, 2);
  }
  const Expr y = attend(node, heads, past_length, 3)[0];
  if (node.output_count() < 2) return {y};
  return {y, concat({heads.keys.with_rank(5), heads.values.with_rank(5)}, 0)};
}

// Packed inputs are [batch, length, heads, 3 or 2, width]. Keys and values of 4 axes come from a cache, and
// have their bias already.
Heads read_heads(Node& node) {
  const int64_t count = node.positive("num_heads");
  const std::optional<Expr> bias = node.optional_input(3);
  Dim bias_start = 0;
  const auto take = [&](const Expr& x) {
    if (x.rank() == 4) return x;
    if (x.rank() != 3) throw bad_input("it needs inputs of 3 to 5 axes, but was given {}", x);
    if (!bias) return split_heads(x, count);
    bias_start += x.size(2);
    node.require_at_most(bias_start, bias->size(0), "a bias for queries, keys and values");
    return split_heads(x + bias->slice(0, bias_start - x.size(2), x.size(2)), count);
  };
  const auto unpacked = [&](const Expr& x, int64_t part, int64_t parts) {
    node.require_equal(x.size(3), parts, fmt::format("{} parts in its packed input", parts));
    return take(x.slice(3, part, 1).merge(2, 5));
  };
  const Expr first = node.input(0);
  if (first.rank() == 5) return {unpacked(first, 0, 3), unpacked(first, 1, 3), unpacked(first, 2, 3)};
  const Expr second = node.input(1);
  if (second.rank() == 5) return {take(first), unpacked(second, 0, 2), unpacked(second, 1, 2)};
  return {take(first), take(second), take(node.input(2))};
}

Exprs multi_head_attention(Node& node) {
  Heads heads = read_heads(node);
  Dim past_length = 0;
  if (node.optional_input(6) || node.optional_input(7)) {
    past_length = node.input_of_rank(6, 4).size(2);
    heads.keys = concat({node.input(6), heads.keys}, 2);
    heads.values = concat({node.input(7), heads.values}, 2);
  }
  const Exprs results = attend(node, heads, past_length, 4);
  return {results[0], heads.keys, heads.values, results[1]};
}

}  // namespace

std::vector<Operator> ort_attention() {
  return {{"com.microsoft.Attention", projected_attention},
          {"com.microsoft.MultiHeadAttention", multi_head_attention}};
}

}  // namespace tenon::onnx
