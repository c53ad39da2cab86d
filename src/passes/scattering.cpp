#include <algorithm>
#include <numeric>

#include "passes/rules.h"

namespace tenon::passes {
namespace {

// A table of sources may be this long, or this many times as long as the list of rows that it replaces.
constexpr int64_t kMostSources = 1 << 16;
constexpr int64_t kMostSourcesPerUpdate = 8;

// Rows in `count` equal runs, one in each of as many equal parts of the whole: what x[:, a:b] = y writes.
struct Stripes {
  int64_t count, start, length;
};

std::optional<Stripes> find_stripes(const std::vector<int64_t>& rows, int64_t total) {
  const auto gap =
      std::ranges::adjacent_find(rows, [](int64_t row, int64_t next) { return next != row + 1; });
  const int64_t length = gap == rows.end() ? std::ssize(rows) : gap + 1 - rows.begin();
  const Stripes stripes{std::ssize(rows) / length, rows[0], length};
  const int64_t pitch = total / stripes.count;
  if (std::ssize(rows) % length != 0 || total % stripes.count != 0 || stripes.start + length > pitch)
    return std::nullopt;
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    if (rows[i] != i / length * pitch + stripes.start + i % length) return std::nullopt;
  }
  return stripes;
}

ir::Value splice(Rewriter& rewriter, const Match& node, const Stripes& stripes) {
  const ir::Dim pitch = node.type.shape[0].constant() / stripes.count;
  const ir::Dim& columns = node.type.shape[1];
  const auto in_parts = [&](int operand, const ir::Dim& rows) {
    return rewriter.add(ir::Reshape{{stripes.count, rows, columns}}, {node.inputs[operand]}, node.sources);
  };
  const auto kept = [&](const ir::Dim& first, const ir::Dim& end) {
    return rewriter.add(ir::Slice{{0, first, 0}, {1, 1, 1}, {stripes.count, end - first, columns}},
                        {in_parts(0, pitch)}, node.sources);
  };
  const ir::Value spliced = rewriter.add(
      ir::Concat{1},
      {kept(0, stripes.start), in_parts(1, stripes.length), kept(stripes.start + stripes.length, pitch)},
      node.sources);
  return rewriter.add(ir::Reshape{node.type.shape}, {spliced}, node.sources);
}

}  // namespace

Replacement scatter_to_movement(Rewriter& rewriter, const Match& node) {
  const auto* scatter = node.as<ir::Scatter>();
  if (scatter == nullptr || scatter->kind != ir::ScatterKind::kReplace) return std::nullopt;
  const ir::Tensor* constant = rewriter.graph().constant(node.inputs[2]);
  if (constant == nullptr || !node.type.shape[0].is_constant()) return std::nullopt;
  const std::vector<int64_t> rows = constant->to_vector<int64_t>();
  const int64_t total = node.type.shape[0].constant();
  if (rows.empty()) return node.inputs[0];
  if (std::ranges::min(rows) < 0 || std::ranges::max(rows) >= total) return std::nullopt;
  if (const std::optional<Stripes> stripes = find_stripes(rows, total))
    return splice(rewriter, node, *stripes);

  if (total > std::max(kMostSources, kMostSourcesPerUpdate * std::ssize(rows))) return std::nullopt;
  std::vector<int64_t> sources(total);
  std::iota(sources.begin(), sources.end(), 0);
  for (int64_t update = 0; update < std::ssize(rows); ++update) sources[rows[update]] = total + update;
  const ir::Value both = rewriter.add(ir::Concat{0}, {node.inputs[0], node.inputs[1]}, node.sources);
  const ir::Value table =
      rewriter.add(ir::Constant{ir::Tensor::from(DType::kInt64, {total}, sources)}, {}, node.sources);
  return rewriter.add(ir::Gather{0}, {both, table}, node.sources);
}

}  // namespace tenon::passes
