// Attention in each tier: kernels/plain_attention.cuh, portable_attention.cuh and hopper_attention.cuh.

#include <algorithm>
#include <cmath>
#include <set>

#include "backends/cuda/epilogue.h"
#include "backends/cuda/recipe.h"
#include "backends/cuda/wgmma.h"

namespace tenon::backends::cuda {
namespace {

using ir::Dim;

struct AttentionSizes {
  Dim batch, queries, heads, keys, groups;
  int depth, columns;

  explicit AttentionSizes(const ir::Task& task)
      : batch(task.operands[0].shape[0]),
        queries(task.operands[0].shape[1]),
        heads(task.operands[0].shape[2]),
        keys(task.operands[1].shape[1]),
        groups(task.operands[1].shape[2]),
        depth(static_cast<int>(task.operands[0].shape[3].constant())),
        columns(static_cast<int>(task.operands[2].shape[3].constant())) {}

  Dim blocks(int tile_queries) const { return batch * heads * ceil_div(queries, tile_queries); }
};

struct AttentionTile {
  int queries, keys, stages;
  int shared_bytes = 0;
  int residents = 1;

  int threads() const { return 2 * queries; }
};

std::string write_heads(KernelWriter& kernel) {
  std::vector<std::string> all;
  for (int operand = 0; operand < 3; ++operand) {
    const ir::View& view = kernel.task().operands[operand];
    const std::string first = kernel.pointer(operand);
    all.push_back(fmt::format("Heads<{}>{{{}, {}}}", type_name(view.dtype), first,
                              kernel.sizes(std::span(view.strides).first(3))));
  }
  return fmt::format("{}", fmt::join(all, ", "));
}

struct TableText {
  std::string type = "NoTable", members;
};

TableText write_table(KernelWriter& kernel, int operand, const Dim& keys) {
  if (operand >= kernel.task().anchor_operands) return {};
  const ir::View& view = kernel.task().operands[operand];
  ir::Shape strides = view.strides;
  for (size_t axis = 0; axis < strides.size(); ++axis) strides[axis] *= view.shape[axis] == 1 ? 0 : 1;
  const auto is_even = [](const Dim& size) { return size.is_multiple_of(2); };
  const bool has_pairs = strides[3] == 1 && is_even(keys) &&
                         std::all_of(strides.begin(), strides.end() - 1, is_even) &&
                         view.alignment >= 2 * size_of(view.dtype);
  const std::string first = kernel.pointer(operand);
  return {fmt::format("Table<{}, {}>", type_name(view.dtype), has_pairs),
          first + ", " + kernel.sizes(strides)};
}

// Declares the type Problem, and returns a statement that defines `problem`.
std::string write_problem(KernelWriter& kernel, const AttentionSizes& sizes) {
  const ir::Attention& op = *kernel.task().anchor_as<ir::Attention>();
  const TableText bias = write_table(kernel, 3, sizes.keys);
  const TableText keeps = write_table(kernel, 4, sizes.keys);
  kernel.declare(fmt::format("using Problem = Attention<{}, {}>;", bias.type, keeps.type));
  const std::string extents = kernel.sizes(ir::Shape{sizes.queries, sizes.keys, sizes.heads, sizes.groups});
  return fmt::format("  const Problem problem{{{}, float({:#}), {}, {}, {}, {{{}}}, {{{}}}, {}}};\n", extents,
                     op.scale, op.is_causal, kernel.size(op.lead), op.zeroes_nan, bias.members, keeps.members,
                     kernel.direction());
}

KernelSource write_plain_attention(const ir::Task& task) {
  const AttentionSizes sizes(task);
  KernelWriter kernel(task);
  kernel.include("plain_attention.cuh");
  declare_epilogue(kernel, 1);
  std::string body = write_problem(kernel, sizes);
  body += fmt::format("  plain_attention<{}, {}>(problem, {}, Epilogue{{a}});\n", sizes.depth, sizes.columns,
                      write_heads(kernel));
  return std::move(kernel).finish({"plain_attention", sizes.blocks(1), 32}, {}, body);
}

void declare_tile(KernelWriter& kernel, const AttentionSizes& sizes, const AttentionTile& tile,
                  const std::string& functions) {
  declare_epilogue(kernel, kInterleavedLanes);
  kernel.declare(fmt::format(R"(struct AttentionTile {{
  static constexpr Math kMath = {};
  static constexpr int kWarps = {}, kWarpgroups = kWarps / 4, kKeys = {}, kStages = {}, kDepth = {}, kColumns = {};
{}}};)",
                             math_name(math_of(kernel.task())), tile.queries / 16, tile.keys, tile.stages,
                             sizes.depth, round_up(sizes.columns, 8), functions));
}

KernelSource write_portable_attention(const ir::Task& task, const AttentionTile& tile) {
  const AttentionSizes sizes(task);
  KernelWriter kernel(task);
  kernel.include("portable_attention.cuh");
  declare_tile(kernel, sizes, tile,
               fmt::format("  static constexpr int kValueLength = {};\n", sizes.columns));
  std::string body = write_problem(kernel, sizes);
  body += fmt::format("  PortableAttention<AttentionTile>::run(problem, {}, Epilogue{{a}});\n",
                      write_heads(kernel));
  return std::move(kernel).finish(
      {"portable_attention", sizes.blocks(tile.queries), tile.threads(), tile.shared_bytes}, {tile.residents},
      body);
}

KernelSource write_hopper_attention(const ir::Task& task, const AttentionTile& tile) {
  const AttentionSizes sizes(task);
  KernelWriter kernel(task);
  kernel.include("hopper_attention.cuh");
  std::vector<std::string> maps;
  for (int operand = 0; operand < 3; ++operand) {
    const auto& [dtype, shape, strides, alignment, is_constant] = task.operands[operand];
    const argument::TensorMap map{operand,
                                  dtype,
                                  {shape[3], shape[1], shape[2], shape[0]},
                                  {strides[1], strides[2], strides[0]},
                                  {64, operand == 0 ? tile.queries : tile.keys, 1, 1}};
    maps.push_back(kernel.argument("TensorMap", fmt::format("map{}", operand), map));
  }
  const std::string patience = kernel.argument("int64", "patience", argument::Patience{});
  const Math math = math_of(task);
  const auto columns = static_cast<int>(round_up(sizes.columns, 8));
  declare_tile(kernel, sizes, tile,
               fmt::format("{}\n{}\n{}\n{}\n", Wgmma{"set_scores", math, tile.keys, false}.write(),
                           Wgmma{"add_scores", math, tile.keys}.write(),
                           Wgmma{"set_values", math, columns, false, true}.write(),
                           Wgmma{"add_values", math, columns, true, true}.write()));
  std::string body = write_problem(kernel, sizes);
  body += fmt::format("  HopperAttention<AttentionTile, Problem>(problem, {}).run({}, Epilogue{{a}});\n",
                      patience, fmt::join(maps, ", "));
  return std::move(kernel).finish(
      {"hopper_attention", sizes.blocks(tile.queries), tile.threads(), tile.shared_bytes}, {tile.residents},
      body);
}

// Tiles of up to `most` keys that cover a typical sequence with little left over.
std::set<int> key_counts(const Request& request, const AttentionSizes& sizes,
                         std::initializer_list<int> most) {
  const double keys = std::max(request.typically(sizes.keys), 1.0);
  std::set<int> counts;
  for (const int limit : most) {
    const double even = std::ceil(keys / std::ceil(keys / limit) / 16) * 16;
    // Fewer sizes for a dynamic length let its tuned points share their kernels.
    counts.insert(sizes.keys.is_constant() ? static_cast<int>(even) : std::min(limit, 128));
  }
  return counts;
}

int residents_for(const Card& card, const AttentionSizes& sizes, const AttentionTile& tile) {
  const int registers = static_cast<int>(round_up(tile.keys / 2 + sizes.columns / 2 + 32, 8));
  return registers > 255 ? 0
                         : std::min({card.residents_with(tile.shared_bytes),
                                     65536 / (registers * tile.threads()), 512 / tile.threads()});
}

// `rate` is the multiply-adds of one multiprocessor in a cycle.
double estimate(const Request& request, const AttentionSizes& sizes, const AttentionTile& tile, double rate) {
  const bool is_causal = request.task->anchor_as<ir::Attention>()->is_causal;
  const double steps =
      std::max(1.0, std::ceil(request.typically(sizes.keys) / (is_causal ? 2 : 1) / tile.keys));
  const double turns =
      std::ceil(request.typically(sizes.blocks(tile.queries)) / request.card.multiprocessors);
  const double channels = sizes.depth + sizes.columns;
  // A warp has a quarter of the tensor cores, and of the units that take exponentials.
  const double multiply = 16 * tile.keys * channels / (rate / 4);
  const double weigh = 4.0 * tile.keys + 100;
  const double latency = std::ceil(turns / tile.residents) * (2000 + steps * (multiply + weigh + 200));
  const double throughput =
      turns * steps * std::max(tile.queries / 64.0 * std::hypot(multiply, weigh), tile.keys * channels / 20);
  return seconds_for(std::hypot(latency, throughput, request.memory_cycles()));
}

void offer_portable(const Request& request, const AttentionSizes& sizes, std::vector<Recipe>& recipes) {
  const Math math = math_of(*request.task);
  const auto pitch = [&](int length) {
    return static_cast<int>(round_up(int64_t{length} * size_of(request.task->precision.operands), 32)) + 16;
  };
  for (const int queries : {32, 64, 128}) {
    for (const int keys : key_counts(request, sizes, {32, 64, 128})) {
      AttentionTile tile{queries, keys, known_at_most(sizes.keys, keys) ? 1 : 2};
      tile.shared_bytes =
          queries * pitch(sizes.depth) + tile.stages * keys * (pitch(sizes.depth) + pitch(sizes.columns));
      tile.residents = residents_for(request.card, sizes, tile);
      if (tile.residents == 0) continue;
      tile.residents = std::max(1, std::min(tile.residents, 384 / tile.threads()));
      recipes.push_back({{fmt::format("portable attention {}x{}", queries, keys), Tier::kPortable,
                          estimate(request, sizes, tile, math == Math::kTf32 ? 500 : 1100)},
                         [task = request.task, tile] { return write_portable_attention(*task, tile); }});
    }
  }
}

void offer_hopper(const Request& request, const AttentionSizes& sizes, std::vector<Recipe>& recipes) {
  const auto row_bytes = [](int length) { return static_cast<int>(round_up(length, 64)) * 2; };
  for (const int queries : {64, 128}) {
    for (const int keys : key_counts(request, sizes, {64, 128, 256})) {
      for (const int stages : {1, 2, 3}) {
        // A single stage is never refilled.
        if (known_at_most(sizes.keys, keys) ? stages > 1
                                            : stages == 1 || known_at_most(sizes.keys, (stages - 1) * keys))
          continue;
        AttentionTile tile{queries, keys, stages};
        tile.shared_bytes = 1024 + queries * row_bytes(sizes.depth) +
                            stages * keys * (row_bytes(sizes.depth) + row_bytes(sizes.columns));
        tile.residents = residents_for(request.card, sizes, tile);
        if (tile.residents == 0) continue;
        recipes.push_back({{fmt::format("hopper attention {}x{} stages {}", queries, keys, stages),
                            Tier::kHopper, estimate(request, sizes, tile, 2048)},
                           [task = request.task, tile] { return write_hopper_attention(*task, tile); }});
      }
    }
  }
}

}  // namespace

std::vector<Recipe> attention_recipes(const Request& request) {
  const ir::Task& task = *request.task;
  const AttentionSizes sizes(task);
  const double plain_cycles = request.typically(task.multiply_adds()) / (4.0 * request.card.multiprocessors);
  std::vector<Recipe> recipes{{{"plain attention", Tier::kPlain, seconds_for(4000 + plain_cycles)},
                               [shared = request.task] { return write_plain_attention(*shared); }}};
  const Math math = math_of(task);
  if (math == Math::kFp32) return recipes;
  if (can_multiply(request.card, math)) offer_portable(request, sizes, recipes);
  // wgmma can read the values' columns only as 16-bit numbers.
  if (request.card.is_hopper() && math != Math::kTf32) offer_hopper(request, sizes, recipes);
  return recipes;
}

}  // namespace tenon::backends::cuda
