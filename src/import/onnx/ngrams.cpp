// Counting runs of tokens.

#include <algorithm>

#include "base/error.h"
#include "import/onnx/operators.h"

namespace tenon::onnx {
namespace {

using ir::Extents;

Expr vector_of(Emitter& emitter, const Extents& values) {
  return constant(emitter, ir::Tensor::from(DType::kInt64, {std::ssize(values)}, values));
}

// rows[batch, tokens] and grams[count, length] -> [batch, count]: how often each stands there with its tokens
// `step` apart.
Expr occurrences(const Expr& rows, const Expr& grams, int64_t step) {
  const int64_t length = grams.size(1).constant();
  const ir::Dim places = max(rows.size(1) - ir::Dim(length - 1) * step, 0);
  Expr matches = truth_value(rows.emitter(), true);
  for (int64_t token = 0; token < length; ++token) {
    const Expr found = rows.slice(1, min(ir::Dim(token) * step, rows.size(1)), places).split(1, {1, places});
    matches = matches & equal(found, grams.slice(1, token, 1));
  }
  return matches.cast(DType::kFp32).reduce(ir::ReduceKind::kSum, {2}).squeeze({2});
}

// [batch, n-grams of the pool]
Expr count_pool(Node& node, const Expr& rows) {
  const auto pool = node.required<Extents>("pool_int64s");
  Extents starts = node.required<Extents>("ngram_counts");
  starts.push_back(std::ssize(pool));
  if (starts.size() < 2 || starts.front() < 0 || !std::ranges::is_sorted(starts))
    throw bad_input("its ngram_counts must be ascending places in its pool of {} tokens", pool.size());
  const int64_t shortest = node.positive("min_gram_length");
  const int64_t longest = node.positive("max_gram_length");
  const int64_t skips = node.required<int64_t>("max_skip_count");

  Exprs counts;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    const Extents tokens(pool.begin() + starts[length - 1], pool.begin() + starts[length]);
    const Expr grams = vector_of(node.emitter(), tokens).split(0, {std::ssize(tokens) / length, length});
    Expr count = rows.scalar(0).cast(DType::kFp32).broadcast({rows.size(0), grams.size(0)});
    if (length >= shortest && length <= longest) {
      for (int64_t skip = 0; skip <= (length == 1 ? 0 : skips); ++skip)
        count = count + occurrences(rows, grams, skip + 1);
    }
    counts.push_back(count);
  }
  return concat(counts, 1);
}

Expr tf_idf(Node& node) {
  if (node.find<std::vector<std::string>>("pool_strings")) throw bad_input("strings are not supported");
  const Expr counts = count_pool(node, node.input_of_rank(0, 1).cast(DType::kInt64).with_rank(2));
  const auto columns = node.required<Extents>("ngram_indexes");
  if (columns.empty() || std::ranges::min(columns) < 0)
    throw bad_input("its ngram_indexes must be places in its output, but are {}", bracketed(columns));
  expect_count("ngram_indexes", columns.size(), counts.size(1).constant());
  const Expr zeros = counts.scalar(0).broadcast({counts.size(0), std::ranges::max(columns) + 1});
  Expr y = node.run_as("ScatterElements",
                       {zeros, vector_of(node.emitter(), columns).broadcast(counts.shape()), counts},
                       {{"axis", int64_t{1}}, {"reduction", "add"}})[0];

  node.required<std::string>("mode");
  const std::string mode = node.choice("mode", {"TF", "IDF", "TFIDF"});
  const auto weights = node.find<std::vector<float>>("weights");
  if (mode == "IDF") y = minimum(y, 1);
  if (mode != "TF" && weights)
    y = y * constant(node.emitter(), ir::Tensor::from(DType::kFp32, {std::ssize(*weights)}, *weights));
  return node.input(0).rank() == 1 ? y.squeeze({0}) : y;
}

}  // namespace

std::vector<Operator> ngrams() { return {{"TfIdfVectorizer", tf_idf}}; }

}  // namespace tenon::onnx
