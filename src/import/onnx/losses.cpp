#include "import/onnx/gathering.h"
#include "import/onnx/operators.h"

namespace tenon::onnx {
namespace {

Expr total(const Expr& x) { return x.reduce(ir::ReduceKind::kSum, axes_between(0, x.rank())).reshape({}); }

Expr negative_log_likelihood(Node& node, const Expr& log_probabilities) {
  ir::Shape shape = log_probabilities.shape();
  shape.erase(shape.begin() + 1);
  const Expr labels = node.input(1).with_sizes(shape, "a label for each set of scores");
  const std::optional<int64_t> ignored = node.find<int64_t>("ignore_index");
  const auto unless_ignored = [&](const Expr& x) {
    return ignored ? where(equal(labels.cast(DType::kInt64), size_value(node.emitter(), *ignored)), 0, x) : x;
  };
  const Expr classes = unless_ignored(labels);
  const DType wide = ir::compute_type(log_probabilities.dtype());
  const Expr picked =
      gather_elements(log_probabilities, 1, classes.split(0, {shape[0], 1})).squeeze({1}).cast(wide);
  const std::optional<Expr> by_class = node.optional_input(2);
  const Expr weights = by_class ? by_class->with_sizes({log_probabilities.size(1)}, "a weight for each class")
                                      .gather(0, classes)
                                      .cast(wide)
                                : picked.scalar(1).broadcast(shape);
  const Expr losses = unless_ignored(-picked * weights);
  const std::string reduction = node.choice("reduction", {"mean", "sum", "none"});
  const Expr reduced = reduction == "none" ? losses : total(losses);
  return (reduction == "mean" ? reduced / total(unless_ignored(weights)) : reduced)
      .cast(log_probabilities.dtype());
}

std::vector<Expr> softmax_cross_entropy(Node& node) {
  const Expr log_probabilities = node.input_of_rank(0, 2).apply(ir::Softmax{1, true});
  return {negative_log_likelihood(node, log_probabilities), log_probabilities};
}

}  // namespace

std::vector<Operator> losses() {
  return {
      {"NegativeLogLikelihoodLoss",
       [](Node& node) { return negative_log_likelihood(node, node.input_of_rank(0, 2)); }},
      {"SoftmaxCrossEntropyLoss", softmax_cross_entropy},
  };
}

}  // namespace tenon::onnx
