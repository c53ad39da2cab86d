#include "backends/cpu/splitting.h"

#include <algorithm>
#include <optional>

namespace tenon::backends::cpu {
namespace {

namespace scalar = ir::scalar;

// A piece costs a program and a meeting of the threads, which these keep worthwhile.
constexpr int64_t kFewestPointsToSplit = 512;
constexpr size_t kMostPieces = 32;

struct Seam {
  int loop;
  int64_t position;
};

// Where `part` starts or stops holding, if it follows one loop alone.
std::optional<Seam> seam_of(const ir::InRange& part, const ir::Shape& loops) {
  for (int loop = 0; loop < std::ssize(loops); ++loop) {
    const ir::Dim stride = part.index.stride_of(loop).value_or(0);
    const ir::Dim start = part.index.with_variable(loop, 0);
    if (!known_below(0, stride) || !stride.is_constant() || !start.is_constant() || !part.limit.is_constant())
      continue;
    for (const int64_t edge : {int64_t{0}, part.limit.constant()}) {
      const int64_t position = ceil_div(edge - start.constant(), stride.constant());
      if (position > 0 && position < loops[loop].constant()) return Seam{loop, position};
    }
  }
  return std::nullopt;
}

// The one in the outermost loop, which leaves the longest runs of memory.
std::optional<Seam> find_seam(const ir::Region& region) {
  std::optional<Seam> outermost;
  for (const ir::Instruction& instruction : region.body) {
    const auto* load = instruction.as<scalar::Load>();
    if (load == nullptr) continue;
    for (const ir::InRange& part : load->when) {
      const std::optional<Seam> seam = seam_of(part, region.loops);
      if (seam && (!outermost || seam->loop < outermost->loop)) outermost = seam;
    }
  }
  return outermost;
}

// Drops the parts that always hold. Returns false if one never does.
bool can_hold(ir::Condition& condition) {
  ir::Condition open;
  for (const auto& [index, limit] : condition) {
    if (known_below(index, 0) || known_at_most(limit, index)) return false;
    open = ir::narrowed(std::move(open), index, limit);
  }
  condition = std::move(open);
  return true;
}

// What a settled select no longer reads stays in the body, but is never scheduled.
void settle_conditions(ir::Region& region) {
  for (ir::Instruction& instruction : region.body) {
    ir::Instruction::Action& action = instruction.action;
    if (auto* load = std::get_if<scalar::Load>(&action)) {
      if (!can_hold(load->when)) action = scalar::Literal{};
    } else if (auto* test = std::get_if<scalar::Test>(&action)) {
      const bool possible = can_hold(test->condition);
      if (!possible || test->condition.empty()) action = scalar::Literal{.integer = possible ? 1 : 0};
    } else if (const auto* apply = instruction.as<scalar::Apply>();
               apply && apply->op == ir::ScalarOp::kSelect) {
      if (const auto* known = region.body[apply->arguments[0]].as<scalar::Literal>())
        action = scalar::Convert{apply->arguments[known->integer != 0 ? 1 : 2], instruction.type};
    }
  }
}

ir::Region part_of(const ir::Region& region, int loop, int64_t first, int64_t end) {
  ir::Region bounds{region.loops, region.row};
  bounds.loops[loop] = end - first;
  ir::Shape index = bounds.loop_index();
  index[loop] += first;
  std::ranges::copy(bounds.row_index(), std::back_inserter(index));
  ir::Region part = ir::reindexed(region, bounds.loops, bounds.row, index);
  settle_conditions(part);
  return part;
}

}  // namespace

std::vector<ir::Region> split_at_seams(const ir::Region& region) {
  std::vector<ir::Region> pieces{region};
  for (size_t at = 0; at < pieces.size() && pieces.size() < kMostPieces;) {
    const ir::Shape& loops = pieces[at].loops;
    const auto seam =
        ir::product(loops).constant() < kFewestPointsToSplit ? std::nullopt : find_seam(pieces[at]);
    if (!seam) {
      ++at;
      continue;
    }
    ir::Region rest = part_of(pieces[at], seam->loop, seam->position, loops[seam->loop].constant());
    pieces[at] = part_of(pieces[at], seam->loop, 0, seam->position);
    pieces.push_back(std::move(rest));
  }
  return pieces;
}

}  // namespace tenon::backends::cpu
