// RNN, GRU and LSTM.

#include <algorithm>
#include <cctype>
#include <map>

#include "base/error.h"
#include "import/onnx/gathering.h"
#include "import/onnx/operators.h"

namespace tenon::onnx {
namespace {

using ir::Activation;
using ir::ActivationKind;
using ir::Cell;
using ir::Dim;
using ir::Shape;

struct KnownActivation {
  Activation defaults;
  int parameters = 0;
};

KnownActivation activation_named(const std::string& name) {
  static const std::map<std::string, KnownActivation> kKnown{
      {"affine", {{ActivationKind::kAffine, 1, 0}, 2}},
      {"elu", {{ActivationKind::kElu, 1}, 1}},
      {"hardsigmoid", {{ActivationKind::kHardSigmoid, 0.2, 0.5}, 2}},
      {"leakyrelu", {{ActivationKind::kLeakyRelu, 0.01}, 1}},
      {"relu", {{ActivationKind::kRelu}}},
      {"scaledtanh", {{ActivationKind::kScaledTanh, 1, 1}, 2}},
      {"sigmoid", {{ActivationKind::kSigmoid}}},
      {"softplus", {{ActivationKind::kSoftplus}}},
      {"softsign", {{ActivationKind::kSoftsign}}},
      {"tanh", {{ActivationKind::kTanh}}},
      {"thresholdedrelu", {{ActivationKind::kThresholdedRelu, 1}, 1}},
  };
  std::string key = name;
  for (char& letter : key) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const auto known = kKnown.find(key);
  if (known == kKnown.end()) throw bad_input("'{}' is not one of ONNX's recurrent activations", name);
  return known->second;
}

// Only an activation that has an alpha or a beta takes the next of each list.
std::vector<Activation> read_activations(Node& node) {
  const auto alphas = node.find<std::vector<float>>("activation_alpha").value_or(std::vector<float>());
  const auto betas = node.find<std::vector<float>>("activation_beta").value_or(std::vector<float>());
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<Activation> activations;
  for (const std::string& name :
       node.find<std::vector<std::string>>("activations").value_or(std::vector<std::string>())) {
    auto [activation, parameters] = activation_named(name);
    if (parameters >= 1 && alpha != alphas.end()) activation.alpha = *alpha++;
    if (parameters >= 2 && beta != betas.end()) activation.beta = *beta++;
    activations.push_back(activation);
  }
  return activations;
}

// An op for each direction.
std::vector<ir::Recurrence> read_directions(Node& node, Cell cell) {
  const std::string direction = node.choice("direction", {"forward", "reverse", "bidirectional"});
  ir::Recurrence forward{cell, direction == "reverse", {ActivationKind::kSigmoid}};
  if (const std::optional<float> clip = node.find<float>("clip")) forward.clip = *clip;
  std::vector ops{forward};
  if (direction == "bidirectional") ops.emplace_back(forward).reversed = true;

  std::vector<Activation> activations = read_activations(node);
  if (activations.empty()) return ops;
  // The schema's own default for an RNN lists two, whatever the direction.
  if (cell == Cell::kSimple && activations.size() == 2) activations.resize(ops.size());
  expect_count("activations", activations.size(), ops.size() * std::max(forward.gates() - 1, 1));
  auto next = activations.begin();
  for (ir::Recurrence& op : ops) {
    if (cell != Cell::kSimple) op.gate = *next++;
    op.candidate = *next++;
    if (op.is_lstm()) op.output = *next++;
  }
  return ops;
}

// The operands of a Recurrence.
struct Walk {
  Expr x, weights, initial, extras, lengths;

  Expr run(const std::vector<ir::Recurrence>& ops) const {
    const auto activations = [](const ir::Recurrence& op) {
      return std::tie(op.gate, op.candidate, op.output);
    };
    if (activations(ops.front()) == activations(ops.back()))
      return x.apply(ops.front(), {weights, initial, extras, lengths});
    return concat({only(0).run({ops[0]}), only(1).run({ops[1]})}, 2);
  }

  Walk only(int64_t direction) const {
    return {x.slice(2, direction, 1), weights.slice(0, direction, 1), initial.slice(2, direction, 1),
            extras.slice(0, direction, 1), lengths};
  }
};

std::vector<Expr> recur(Node& node, Cell cell) {
  const std::vector<ir::Recurrence> ops = read_directions(node, cell);
  const ir::Recurrence& op = ops.front();
  const bool is_batch_first = node.flag("layout");
  node.ignore({"output_sequence"});
  const DType dtype = node.input(0).dtype();
  const DType wide = ir::compute_type(dtype);
  for (const size_t position : {0, 1, 2}) {
    if (node.input(position).rank() != 3)
      throw bad_input("its X, W and R need 3 axes each, but one is {}", node.input(position));
  }
  const Expr x = node.input(0).transpose({is_batch_first ? 1 : 0, is_batch_first ? 0 : 1, 2}).cast(wide);
  const Dim steps = x.size(0);
  const Dim sequences = x.size(1);
  const Dim directions = std::ssize(ops);
  const Dim units = node.find<int64_t>("hidden_size") ? node.positive("hidden_size") : node.input(2).size(2);
  const Dim width = units * op.gates();
  const auto operand = [&](size_t position, const Shape& shape, std::string_view name) {
    const std::optional<Expr> given = node.optional_input(position);
    return given ? given->cast(wide).with_sizes(shape, fmt::format("{} to fit its other operands", name))
                 : x.scalar(0).broadcast(shape);
  };

  const Expr biases = operand(3, {directions, 2 * width}, "B").split(1, {2, op.gates(), units});
  Expr recurrent_bias = biases.slice(1, 1, 1).squeeze({1});
  Expr extras = x.scalar(0).broadcast({directions, 3, units});
  if (op.is_lstm()) extras = operand(7, {directions, 3 * units}, "P").split(1, {3, units});
  if (cell == Cell::kGruLateReset) {
    extras = recurrent_bias.slice(1, 2, 1).stretch(1, 3);
    recurrent_bias = recurrent_bias.slice(1, 0, 2).apply(ir::Pad{{0, 0, 0}, {0, 1, 0}}, {x.scalar(0)});
  }
  const Expr bias = (biases.slice(1, 0, 1).squeeze({1}) + recurrent_bias).merge(0, 3);
  const Expr input_weights = operand(1, {directions, width, x.size(2)}, "W").merge(0, 2).transpose({1, 0});

  const auto state = [&](size_t position, std::string_view name) {
    if (is_batch_first) return operand(position, {sequences, directions, units}, name).with_rank(4);
    return operand(position, {directions, sequences, units}, name).transpose({1, 0, 2}).with_rank(4);
  };
  const Expr all_steps = size_value(node.emitter(), steps);
  Expr lengths = all_steps.broadcast({sequences});
  const std::optional<Expr> given_lengths = node.optional_input(4);
  if (given_lengths) {
    lengths = given_lengths->cast(DType::kInt64).with_sizes({sequences}, "a length for each sequence");
    lengths = checked_positions(where(lengths < 0, all_steps + 1, lengths), steps + 1);
  }
  const Walk walk{
      (x.apply(ir::MatMul{}, {input_weights}) + bias).split(2, {directions, width}),
      operand(2, {directions, width, units}, "R").transpose({0, 2, 1}),
      op.is_lstm() ? concat({state(5, "initial_h"), state(6, "initial_c")}, 0) : state(5, "initial_h"),
      extras, lengths};
  const Expr y = walk.run(ops).cast(dtype);

  std::vector results{
      y.slice(0, 0, steps).transpose(is_batch_first ? ir::Extents{1, 0, 2, 3} : ir::Extents{0, 2, 1, 3})};
  for (int number = 0; number < op.states(); ++number) {
    Expr last = y.slice(0, steps + number, 1).squeeze({0});
    // A sequence with no steps has no last output. ONNX Runtime gives zeros.
    if (given_lengths) last = where(lengths.along(0, 3) > 0, last, 0);
    results.push_back(is_batch_first ? last : last.transpose({1, 0, 2}));
  }
  return results;
}

std::vector<Expr> rnn(Node& node) { return recur(node, Cell::kSimple); }

std::vector<Expr> gru(Node& node) {
  return recur(node, node.flag("linear_before_reset") ? Cell::kGruLateReset : Cell::kGru);
}

std::vector<Expr> lstm(Node& node) {
  return recur(node, node.flag("input_forget") ? Cell::kCoupledLstm : Cell::kLstm);
}

}  // namespace

std::vector<Operator> recurrences() { return {{"GRU", gru}, {"LSTM", lstm}, {"RNN", rnn}}; }

}  // namespace tenon::onnx
