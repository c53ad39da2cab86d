// Attention as a recurrence, whose state is a matrix from keys to values for each head.

#include "base/error.h"
#include "import/onnx/flow.h"
#include "import/onnx/operators.h"

namespace tenon::onnx {
namespace {

using ir::Dim;

// A state is [batch, heads, key width, value width], and a token's vectors lie along one of the last two.
constexpr int kKeyAxis = 2;

// [batch, tokens, heads * width] -> [batch, tokens, heads, width]
Expr by_head(Node& node, size_t position, const Dim& heads) {
  const Expr x = node.input(position).cast(DType::kFp32);
  if (x.rank() != 3) throw bad_input("it needs inputs of 3 axes, but was given {}", x);
  return x
      .with_sizes({node.input(0).size(0), node.input(0).size(1), x.size(2)}, "inputs with the same tokens")
      .split(2, {heads, floor_div(x.size(2), heads)});
}

// Neighbouring heads share one.
Expr repeat_heads(const Expr& x, int axis, int64_t heads) {
  const int64_t own = x.size(axis).constant();
  if (heads % own != 0) throw bad_input("it cannot share {} heads among {}", own, heads);
  return x.split(axis, {own, 1}).stretch(axis + 1, heads / own).merge(axis, axis + 2);
}

Expr times_state(const Expr& key, const Expr& state) {
  return (key * state).reduce(ir::ReduceKind::kSum, {kKeyAxis});
}

Exprs attend_linearly(Node& node) {
  node.ignore({"chunk_size"});
  const std::string rule = node.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const int64_t query_heads = node.positive("q_num_heads");
  const int64_t key_heads = node.positive("kv_num_heads");
  const int64_t state_heads = node.integer("v_num_heads", 0) == 0 ? key_heads : node.positive("v_num_heads");
  const int64_t output_heads = std::max(query_heads, state_heads);
  const Expr queries = repeat_heads(by_head(node, 0, query_heads), 2, output_heads);
  const Expr keys = repeat_heads(by_head(node, 1, key_heads), 2, state_heads);
  const Expr values = by_head(node, 2, state_heads);
  std::optional<Expr> decays;
  std::optional<Expr> rates;
  if (rule.starts_with("gated")) decays = exp(by_head(node, 4, state_heads));
  if (rule.ends_with("delta")) rates = by_head(node, 5, node.input_of_rank(5, 3).size(2));

  const ir::Shape shape{keys.size(0), state_heads, keys.size(3), values.size(3)};
  const Expr past = node.optional_input(3).value_or(node.input(0).scalar(0).broadcast(shape));
  const auto step = [&](const Expr& token, const Exprs& states) {
    const auto as_key = [&](const Expr& x) { return x.gather(1, token).split(2, {x.size(3), 1}); };
    const Expr decayed = decays ? states[0] * as_key(*decays) : states[0];
    Expr update = values.gather(1, token).split(2, {1, values.size(3)});
    if (rates) update = as_key(*rates) * (update - times_state(as_key(keys), decayed));
    const Expr state = (decayed + as_key(keys) * update).with_sizes(shape, "inputs that fit its state");
    Trip trip{{state}, {times_state(as_key(queries), repeat_heads(state, 1, output_heads)).merge(1, 4)}};
    if (node.output_count() > 2) trip.scanned.push_back(state.cast(past.dtype()));
    return trip;
  };
  const Exprs results = loop(size_value(node.emitter(), keys.size(1)),
                             {past.cast(DType::kFp32).with_sizes(shape, "a past_state for each head")}, step);

  const double given_scale = node.real("scale", 0);
  const Expr scale = given_scale != 0 ? keys.scalar(given_scale)
                                      : 1 / sqrt(size_value(node.emitter(), keys.size(3)).cast(DType::kFp32));
  Exprs outputs{(results[1] * scale).swap_axes(0, 1).cast(node.input(0).dtype()),
                results[0].cast(past.dtype())};
  if (results.size() > 2) outputs.push_back(results[2].swap_axes(0, 1));
  return outputs;
}

}  // namespace

std::vector<Operator> linear_attention() { return {{"LinearAttention", attend_linearly}}; }

}  // namespace tenon::onnx
