// Einsum, as matrix products from left to right.

#include <algorithm>
#include <cctype>
#include <map>

#include "base/error.h"
#include "import/onnx/operators.h"
#include "import/onnx/products.h"

namespace tenon::onnx {
namespace {

using ir::Dim;

// A letter for each axis. The axes under an ellipsis have the codes ..., 2, 1, which no letter has.
using Labels = std::string;
constexpr int kMaxEllipsisRank = 'A' - 1;

struct Factor {
  Expr tensor;
  Labels labels;

  int64_t axis_of(char label) const { return static_cast<int64_t>(labels.find(label)); }
};

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

Labels only(Labels labels, const Labels& wanted) {
  std::erase_if(labels, [&](char label) { return !has(wanted, label); });
  return labels;
}

Labels without(Labels labels, const Labels& unwanted) {
  std::erase_if(labels, [&](char label) { return has(unwanted, label); });
  return labels;
}

Labels read_term(std::string term, int64_t ellipsis_rank) {
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  if (!std::ranges::all_of(term, [](unsigned char c) { return c <= 'z' && std::isalpha(c) != 0; }))
    throw bad_input("a term of its equation may have only letters and one '...', but has '{}'", term);
  if (dots == std::string::npos) return term;
  for (int64_t code = 1; code <= std::min<int64_t>(ellipsis_rank, kMaxEllipsisRank); ++code)
    term.insert(dots, 1, static_cast<char>(code));
  return term;
}

std::vector<Factor> read_factors(const std::string& terms, const std::vector<Expr>& inputs) {
  expect_count("list of inputs", inputs.size(), std::ranges::count(terms, ',') + 1);
  std::vector<Factor> factors;
  size_t start = 0;
  for (const Expr& input : inputs) {
    const std::string term = terms.substr(start, terms.find(',', start) - start);
    start += term.size() + 1;
    factors.push_back({input, read_term(term, input.rank() - (std::ssize(term) - 3))});
    if (std::ssize(factors.back().labels) != input.rank())
      throw bad_input("the term '{}' of its equation does not suit {}", term, input);
  }
  return factors;
}

// Without a term, it is the ellipsis and then the letters that come once, in order.
Labels read_result(const std::optional<std::string>& term, const Labels& all) {
  const auto ellipsis_rank = std::ranges::count_if(
      axes_between(1, kMaxEllipsisRank + 1), [&](int64_t code) { return has(all, static_cast<char>(code)); });
  std::string implied = "...";
  for (char letter = 'A'; letter <= 'z'; ++letter) {
    if (std::ranges::count(all, letter) == 1) implied += letter;
  }
  Labels labels = read_term(term.value_or(implied), ellipsis_rank);
  for (const char label : labels) {
    if (!has(all, label) || std::ranges::count(labels, label) > 1)
      throw bad_input("its result may name only axes of its inputs, each once, but names '{}'", label);
  }
  return labels;
}

// With its axes in that order, after summing over all the others.
Expr arranged(const Factor& factor, const Labels& order) {
  ir::Extents summed;
  for (const char label : without(factor.labels, order)) summed.push_back(factor.axis_of(label));
  const Expr sum =
      summed.empty() ? factor.tensor : factor.tensor.reduce(ir::ReduceKind::kSum, summed).squeeze(summed);
  const Factor kept{sum, only(factor.labels, order)};
  ir::Extents permutation;
  for (const char label : order) permutation.push_back(kept.axis_of(label));
  return sum.transpose(permutation);
}

// Takes the diagonal where a label comes twice, and drops the axes of size 1 that other factors stretch.
Factor with_distinct_axes(const Factor& factor, const std::map<char, Dim>& sizes) {
  Labels labels;
  ir::Shape shape;
  std::map<char, Dim> strides;
  const ir::Shape dense = ir::dense_strides(factor.tensor.shape());
  for (int axis = 0; axis < factor.tensor.rank(); ++axis) {
    const char label = factor.labels[axis];
    const Dim size = factor.tensor.size(axis);
    if (size == 1 && sizes.at(label) != 1) continue;
    factor.tensor.emitter().require(ir::Guard::Relation::kEqual, size, sizes.at(label),
                                    "equal sizes on axes that have the same label");
    shape.push_back(sizes.at(label));
    if (!has(labels, label)) labels += label;
    strides[label] += dense[axis];
  }
  if (labels.size() == shape.size()) return {factor.tensor.apply(ir::Reshape{shape}), labels};
  Emitter& emitter = factor.tensor.emitter();
  Expr position = size_value(emitter, 0);
  for (int axis = 0; axis < std::ssize(labels); ++axis) {
    position = position + iota(emitter, sizes.at(labels[axis])).along(axis, static_cast<int>(labels.size())) *
                              size_value(emitter, strides[labels[axis]]);
  }
  return {factor.tensor.merge(0, factor.tensor.rank()).gather(0, position), labels};
}

// Only the `needed` labels are left.
Factor contract(const Factor& a, const Factor& b, const Labels& needed, const std::map<char, Dim>& sizes) {
  const Labels shared = only(a.labels, b.labels);
  const Labels batch = only(shared, needed);
  const Labels inner = without(shared, needed);
  const Labels rows = only(without(a.labels, shared), needed);
  const Labels columns = only(without(b.labels, shared), needed);
  const auto shape_of = [&](const Labels& labels) {
    ir::Shape shape;
    for (const char label : labels) shape.push_back(sizes.at(label));
    return shape;
  };
  const auto as_matrices = [&](const Factor& factor, const Labels& down, const Labels& across) {
    ir::Shape shape = shape_of(batch);
    shape.insert(shape.end(), {ir::product(shape_of(down)), ir::product(shape_of(across))});
    return arranged(factor, batch + down + across).reshape(shape);
  };
  const Expr left = as_matrices(a, rows, inner);
  const Expr right = as_matrices(b, inner, columns);
  const Labels labels = batch + rows + columns;
  return {(inner.empty() ? left * right : multiply(left, right)).reshape(shape_of(labels)), labels};
}

Expr sum_of_products(Node& node) {
  auto equation = node.required<std::string>("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::vector<Factor> factors = read_factors(equation.substr(0, arrow), node.all_inputs());
  Labels unseen;
  std::map<char, Dim> sizes;
  for (const Factor& factor : factors) {
    unseen += factor.labels;
    for (int axis = 0; axis < factor.tensor.rank(); ++axis) {
      Dim& size = sizes.try_emplace(factor.labels[axis], 1).first->second;
      size = broadcast_shapes(factor.tensor.emitter(), {size}, {factor.tensor.size(axis)}).front();
    }
  }
  const Labels result = read_result(
      arrow == std::string::npos ? std::nullopt : std::optional(equation.substr(arrow + 2)), unseen);

  std::optional<Factor> product;
  for (const Factor& factor : factors) {
    unseen.erase(0, factor.labels.size());
    const Factor next = with_distinct_axes(factor, sizes);
    product = product ? contract(*product, next, result + unseen, sizes) : next;
  }
  return arranged(product.value(), result);
}

}  // namespace

std::vector<Operator> einsum() { return {{"Einsum", sum_of_products}}; }

}  // namespace tenon::onnx
