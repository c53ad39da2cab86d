#include "import/onnx/attention.h"

#include <cmath>

#include "base/error.h"
#include "import/onnx/operators.h"
#include "import/onnx/products.h"

namespace tenon::onnx {
namespace {

using ir::Dim;
using ir::Shape;

// The heads that share a matrix of `right` are stacked into one product, so that it is not copied for each.
Expr multiply_by_groups(const Expr& left, const Expr& right) {
  if (left.size(1) == right.size(1)) return multiply(left, right);
  const Dim group = floor_div(left.size(1), right.size(1));
  const Expr product = multiply(left.split(1, {right.size(1), group}).merge(2, 4), right);
  return product.reshape({product.size(0), left.size(1), left.size(2), product.size(3)});
}

Expr heads_input(Node& node, size_t position, std::string_view count) {
  const Expr x = node.input(position);
  if (x.rank() != node.input(0).rank() || (x.rank() != 3 && x.rank() != 4))
    throw bad_input("it needs inputs that all have 3 axes or all have 4, but was given {}", x);
  if (x.rank() == 3) return split_heads(x, node.positive(count));
  if (const int64_t heads = node.integer(count, 0); heads != 0)
    node.require_equal(x.size(1), heads, fmt::format("as many heads as {} says", count));
  return x;
}

// Keys beyond the end of a mask are hidden.
Expr mask_bias(Node& node, const Expr& mask, const Expr& scores) {
  const Expr bias =
      (mask.dtype() == DType::kBool ? hiding_bias(mask, scores) : mask.cast(scores.dtype())).with_rank(4);
  if (bias.size(3) == scores.size(3) || (bias.size(3) == 1 && node.opset() < 24)) return bias;
  node.require_at_most(bias.size(3), scores.size(3), "a mask that is no longer than its keys");
  return bias.apply(ir::Pad{Shape(4, 0), {0, 0, 0, scores.size(3) - bias.size(3)}},
                    {bias.scalar(-kInfinity)});
}

// All that is added to the scores, if anything.
std::optional<Expr> attention_bias(Node& node, const Expr& scores, const Dim& past_length) {
  std::optional<Expr> bias;
  const auto show_only = [&](const Expr& is_visible) {
    bias = bias ? where(is_visible, *bias, -kInfinity) : hiding_bias(is_visible, scores);
  };
  if (const std::optional<Expr> mask = node.optional_input(3)) bias = mask_bias(node, *mask, scores);
  Expr offset = size_value(node.emitter(), past_length);
  if (const std::optional<Expr> given = node.optional_input(6)) {
    if (node.optional_input(4)) throw bad_input("it takes past_key or nonpad_kv_seqlen, but was given both");
    const Expr lengths = given->along(0, 4);
    show_only(iota(node.emitter(), scores.size(3)) < lengths);
    offset = lengths - size_value(node.emitter(), scores.size(2));
  }
  const auto reach = [&](std::string_view name) {
    const int64_t size = node.integer(name, -1);
    if (size < -1) throw bad_input("attribute '{}' must be at least -1, but is {}", name, size);
    return size;
  };
  const int64_t left = reach("left_window_size");
  const int64_t right = reach("right_window_size");
  const Expr distances = key_distances(scores, offset);
  if (node.flag("is_causal")) show_only(distances <= 0);
  if (left >= 0) show_only(distances >= size_value(node.emitter(), -left));
  if (right >= 0) show_only(distances <= size_value(node.emitter(), right));
  return bias;
}

// After each step, in the order of qk_matmul_output_mode.
std::vector<Expr> adjusted_scores(Node& node, const Expr& scores, const std::optional<Expr>& bias) {
  const double cap = node.real("softcap", 0);
  const auto capped = [&](const Expr& x) { return cap > 0 ? tanh(x / cap) * cap : x; };
  const auto biased = [&](const Expr& x) { return bias ? x + bias->broadcast(x.shape()) : x; };
  if (node.opset() >= 25) {
    const Expr limited = capped(scores);
    return {scores, limited, biased(limited)};
  }
  // Opsets 23 and 24 were published with the cap after the bias, where it would bring hidden keys back. Later
  // releases swap the two. Here a bias comes first, unless it is so low that it can only be meant to hide.
  constexpr double kHides = -1e4;
  const Expr sum = biased(scores);
  return {scores, sum,
          bias && cap > 0 ? where(*bias <= kHides, biased(capped(scores)), capped(sum)) : capped(sum)};
}

std::vector<Expr> attend(Node& node) {
  const Expr queries = heads_input(node, 0, "q_num_heads");
  Expr keys = heads_input(node, 1, "kv_num_heads");
  Expr values = heads_input(node, 2, "kv_num_heads");
  Dim past_length = 0;
  if (node.optional_input(4) || node.optional_input(5)) {
    past_length = node.input_of_rank(4, 4).size(2);
    keys = concat({node.input(4), keys}, 2);
    values = concat({node.input(5), values}, 2);
  }
  const Expr scores = attention_scores(queries, keys, node.find<float>("scale"));
  const std::optional<Expr> bias = attention_bias(node, scores, past_length);
  std::vector<Expr> stages = adjusted_scores(node, scores, bias);
  const std::optional<int64_t> precision = node.find<int64_t>("softmax_precision");
  const Expr weights =
      stages.back().cast(precision ? to_dtype(*precision) : scores.dtype()).apply(ir::Softmax{3});

  // A query that sees no key gives zeros.
  const auto unless_blind = [&](const Expr& x) {
    return bias ? where(equal(bias->with_rank(4).reduce(ir::ReduceKind::kMax, {3}), -kInfinity), 0, x) : x;
  };
  stages.push_back(unless_blind(weights.cast(scores.dtype())));
  const int64_t stage = node.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) throw bad_input("its qk_matmul_output_mode must be 0 to 3, but is {}", stage);
  const Expr y = unless_blind(weigh_values(weights.cast(values.dtype()), values).cast(queries.dtype()));
  return {node.input(0).rank() == 3 ? merge_heads(y) : y, keys, values, stages[stage]};
}

Expr rotary_embedding(Node& node) {
  const Expr x = heads_input(node, 0, "num_heads");
  const int64_t given = node.integer("rotary_embedding_dim", 0);
  const Dim rotated = given == 0 ? x.size(3) : given;
  node.require_at_most(0, rotated, "a rotary_embedding_dim that is not negative");
  node.require_at_most(rotated, x.size(3), "a rotary_embedding_dim within its heads");
  const Dim pairs = floor_div(rotated, 2);

  // The two elements of each pair lie along an axis of their own.
  const int pair_axis = node.flag("interleaved") ? 4 : 3;
  const auto with_pair_axis = [&](const Expr& y, int64_t size) {
    return y.split(3, pair_axis == 4 ? Shape{pairs, size} : Shape{size, pairs});
  };
  const auto table = [&](size_t position) {
    const std::optional<Expr> ids = node.optional_input(3);
    const Expr rows = (ids ? node.input(position).gather(0, *ids) : node.input(position)).with_rank(3);
    return with_pair_axis(rows.split(1, {1, rows.size(1)}), 1);
  };
  const Expr paired = with_pair_axis(x.slice(3, 0, rotated), 2);
  const Expr signs = (iota(node.emitter(), 2) * 2 - 1).cast(x.dtype()).along(pair_axis, 5);
  Expr y = (paired * table(1) + paired.slice(pair_axis, 1, 2, -1) * signs * table(2)).merge(3, 5);
  if (rotated != x.size(3)) y = concat({y, x.slice(3, rotated, x.size(3) - rotated)}, 3);
  return node.input(0).rank() == 3 ? merge_heads(y) : y;
}

}  // namespace

Expr split_heads(const Expr& x, const Dim& heads) {
  if (x.rank() != 3) throw bad_input("it needs a tensor of 3 axes to split into heads, but was given {}", x);
  return x.split(2, {heads, floor_div(x.size(2), heads)}).transpose({0, 2, 1, 3});
}

Expr merge_heads(const Expr& x) { return x.transpose({0, 2, 1, 3}).merge(2, 4); }

Expr attention_scores(const Expr& queries, const Expr& keys, std::optional<double> scale) {
  // Scaling each side first keeps 16-bit products from overflowing.
  const Expr root = scale ? queries.scalar(std::sqrt(std::abs(*scale)))
                          : pow(size_value(queries.emitter(), queries.size(3)).cast(DType::kFp64), -0.25)
                                .cast(queries.dtype());
  return multiply_by_groups(queries * (scale.value_or(1) < 0 ? -root : root),
                            (keys * root).transpose({0, 1, 3, 2}));
}

Expr weigh_values(const Expr& weights, const Expr& values) { return multiply_by_groups(weights, values); }

Expr key_distances(const Expr& scores, const Expr& offset) {
  Emitter& emitter = scores.emitter();
  return iota(emitter, scores.size(3)) - (iota(emitter, scores.size(2)).along(2, 4) + offset);
}

Expr hiding_bias(const Expr& is_visible, const Expr& scores) {
  return where(is_visible, scores.scalar(0), -kInfinity);
}

std::vector<Operator> attention() {
  return {{"Attention", attend}, {"RotaryEmbedding", rotary_embedding, Arithmetic::kWide}};
}

}  // namespace tenon::onnx
