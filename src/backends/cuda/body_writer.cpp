#include "backends/cuda/body_writer.h"

#include <cmath>

#include "base/error.h"

namespace tenon::backends::cuda {
namespace {

using ir::Dim;
namespace scalar = ir::scalar;

// Rows up to this size are unrolled whole, so that all their loads are in flight at once.
constexpr int kMaxUnrolledRow = 32;

// The most registers of a thread that may hold its share of a row.
constexpr int64_t kMaxKeptRegisters = 48;

// Whether a small change in an argument can make a large one in the result.
bool is_abrupt(const ir::Instruction& instruction) {
  using enum ir::ScalarOp;
  if (instruction.as<scalar::Encode>() != nullptr) return false;  // One step is allowed for.
  if (!is_float(instruction.type) || instruction.as<scalar::Reinterpret>() != nullptr) return true;
  const auto* apply = instruction.as<scalar::Apply>();
  constexpr std::array kSmooth{kNeg, kAbs, kAdd,    kSub,  kMul, kDiv,
                               kMin, kMax, kSelect, kTanh, kErf, kSigmoid};
  return apply != nullptr && std::ranges::count(kSmooth, apply->op) == 0;
}

std::vector<bool> find_coarse(const LanedRegion& laned, const ir::Task& task) {
  const DType stored = task.output().dtype;
  // Without a sum, whose last bits depend on its order anyway, codes can be exact.
  const bool rounds_sums = task.result_codes() && (task.anchor || !task.region.row.empty());
  const std::vector<ir::Instruction>& body = laned.region().body;
  std::vector<bool> is_coarse(body.size(), stored == DType::kFp16 || stored == DType::kBf16 || rounds_sums);
  for (int position = static_cast<int>(body.size()) - 1; position >= 0; --position) {
    if (is_coarse[position] && !is_abrupt(body[position])) continue;
    for (const int need : laned.needs(position)) is_coarse[need] = false;
  }
  return is_coarse;
}

std::string literal_text(const scalar::Literal& literal, DType type) {
  if (!is_float(type))
    return fmt::format("{}({}ull)", type_name(type), static_cast<uint64_t>(literal.integer));
  if (std::isnan(literal.real)) return fmt::format("{}(not_a_number())", type_name(type));
  if (std::isinf(literal.real))
    return fmt::format("{}({}infinity())", type_name(type), literal.real < 0 ? "-" : "");
  return fmt::format("{}({:#})", type_name(type), literal.real);
}

}  // namespace

std::string write_unflatten(KernelWriter& kernel, const std::string& position, int first,
                            const ir::Shape& extents) {
  std::string text = fmt::format("Index rest{} = {};", first, position);
  for (int axis = static_cast<int>(extents.size()) - 1; axis > 0; --axis) {
    text +=
        fmt::format(" const Index i{} = peel(rest{}, {});", first + axis, first, kernel.size(extents[axis]));
  }
  return text + fmt::format(" const Index i{0} = rest{0};", first);
}

BodyWriter::BodyWriter(KernelWriter& kernel, const LanedRegion& laned, Team team)
    : kernel_(kernel),
      laned_(laned),
      region_(laned.region()),
      team_(team),
      varies_in_row_(find_varying(region_, static_cast<int>(region_.loops.size()),
                                  static_cast<int>(region_.row.size()))),
      is_in_scope_(region_.body.size()),
      is_kept_(region_.body.size()),
      is_coarse_(find_coarse(laned, kernel.task())) {
  line("const int live_lanes = {};", formula(laned.live_lanes()));
}

std::string BodyWriter::value(int position) const {
  return fmt::format("v{}{}", position, laned_.varies_by_lane(position) ? "[lane]" : "");
}

std::string BodyWriter::variable(int number) const {
  if (number == laned_.lane_variable()) return "Index(lane)";
  for (int position = 0; position < std::ssize(region_.body); ++position) {
    const auto* lookup = region_.body[position].as<scalar::Lookup>();
    if (lookup != nullptr && lookup->variable == number) return fmt::format("Index({})", value(position));
  }
  return fmt::format("i{}", number);
}

std::string BodyWriter::formula(const Dim& index, bool is_wide) const {
  const auto name = [this](int number) { return variable(number); };
  return FormulaWriter{kernel_, name, is_wide || kernel_.task().wide_indices}(index);
}

std::string BodyWriter::test(const ir::Condition& condition, bool skips_dead_lanes) const {
  std::string text = skips_dead_lanes ? "lane < live_lanes" : "true";
  for (const ir::InRange& part : condition) {
    text += " && " + formula(part.index);
    text += " < " + formula(part.limit);
  }
  return text;
}

void BodyWriter::compute(int position) {
  if (is_in_scope_[position]) return;
  if (is_kept_[position]) return provide(position, fmt::format("kept{}[turn]", position));
  const ir::Instruction& instruction = region_.body[position];
  if (instruction.as<scalar::Accumulate>() == nullptr) {
    for (const int need : laned_.needs(position)) compute(need);
  }
  std::visit([&](const auto& action) { this->write(position, action); }, instruction.action);
  is_in_scope_[position] = true;
}

void BodyWriter::provide(int position, const std::string& expression) {
  line("const auto& v{} = {};", position, expression);
  is_in_scope_[position] = true;
}

void BodyWriter::define(int position, const std::string& expression) {
  const std::string type = type_name(region_.body[position].type);
  if (laned_.varies_by_lane(position)) {
    line("{} v{}[kLanes]; EACH_LANE {} = {};", type, position, value(position), expression);
  } else {
    line("{} v{} = {};", type, position, expression);
  }
}

void BodyWriter::write(int position, const scalar::Load& load) {
  const std::string operand = kernel_.pointer(load.operand);
  const char* kind = kernel_.task().operands[load.operand].is_constant ? "kConstant" : "kComputed";
  if (const auto run = laned_.loaded_run(position, kernel_.task())) {
    const std::string offset = formula(run->offset);
    line("const auto v{} = load_run<{}, kLanes, {}>(at({}, {}), {} ? live_lanes : 0);", position, kind,
         run->alignment, operand, offset, test(run->when));
  } else {
    const std::string when = test(load.when, laned_.varies_by_lane(position));
    define(position, fmt::format("{} ? load<{}>(at({}, {})) : 0", when, kind, operand, formula(load.offset)));
  }
}

void BodyWriter::write(int position, const scalar::Literal& literal) {
  define(position, literal_text(literal, region_.body[position].type));
}

void BodyWriter::write(int position, const scalar::Index& index) {
  define(position, formula(index.value, true));
}

void BodyWriter::write(int position, const scalar::Test& check) { define(position, test(check.condition)); }

void BodyWriter::write(int position, const scalar::Apply& apply) {
  std::vector<std::string> arguments;
  for (const int argument : apply.arguments) arguments.push_back(value(argument));
  using enum ir::ScalarOp;
  // GELU's two forms. Taken as one function, nothing cancels in their negative tail.
  for (int one = 0;
       one < 2 && apply.op == kAdd && is_coarse_[position] && region_.body[position].type == DType::kFp32;
       ++one) {
    const auto* constant = region_.body[apply.arguments[one]].as<scalar::Literal>();
    const auto* curve = region_.body[apply.arguments[1 - one]].as<scalar::Apply>();
    if (constant == nullptr || constant->real != 1 || curve == nullptr ||
        (curve->op != kErf && curve->op != kTanh))
      continue;
    compute(curve->arguments[0]);
    return define(position, fmt::format("one_plus_{}({})", curve->op, value(curve->arguments[0])));
  }
  // The epilogue of an 8-bit product can take longer than its sums.
  const bool may_fuse =
      is_coarse_[position] && is_float(region_.body[position].type) && kernel_.task().result_codes();
  for (int term = 0; term < 2 && apply.op == kAdd && may_fuse; ++term) {
    const auto* product = region_.body[apply.arguments[term]].as<scalar::Apply>();
    if (product == nullptr || product->op != kMul) continue;
    for (const int factor : product->arguments) compute(factor);
    return define(position, fmt::format("fma({}, {}, {})", value(product->arguments[0]),
                                        value(product->arguments[1]), arguments[1 - term]));
  }
  const bool is_quick =
      is_coarse_[position] && region_.body[position].type == DType::kFp32 && apply.op == kDiv;
  const auto* divisor = is_quick ? region_.body[apply.arguments[1]].as<scalar::Literal>() : nullptr;
  if (divisor != nullptr && std::isnormal(static_cast<float>(1 / divisor->real)))
    return define(position,
                  fmt::format("{} * {}", arguments[0], literal_text({1 / divisor->real}, DType::kFp32)));
  define(position, fmt::format("{}_{}({})", is_quick ? "quick" : "op", apply.op, fmt::join(arguments, ", ")));
}

void BodyWriter::write(int position, const scalar::Convert& convert) {
  const DType from = region_.body[convert.argument].type;
  if (convert.to == DType::kFp32 && (from == DType::kInt8 || from == DType::kUint8) &&
      laned_.loaded_run(convert.argument, kernel_.task()))
    return define(position, fmt::format("byte_as_float(v{}, lane)", convert.argument));
  define(position, fmt::format("widen(convert<{}>({}))", type_name(convert.to), value(convert.argument)));
}

void BodyWriter::write(int position, const scalar::Reinterpret& bits) {
  define(position, fmt::format("widen(bit_cast<{}>(convert<{}>({})))", type_name(bits.to),
                               type_name(bits.from), value(bits.argument)));
}

void BodyWriter::write(int position, const scalar::Encode& encode) {
  const std::string round = fmt::format("round_to_code<{}, {}>", type_name(encode.to), encode.zero);
  if (!laned_.varies_by_lane(position))
    return define(position, fmt::format("{}({})", round, value(encode.argument)));
  line("fp32 exact{0}[kLanes]; EACH_LANE exact{0}[lane] = {1};", position, value(encode.argument));
  line("const auto v{0} = {1}(exact{0});", position, round);
}

void BodyWriter::write(int position, const scalar::Decode& decode) {
  define(position, fmt::format("widen(e4m3{{{}}})", value(decode.argument)));
}

void BodyWriter::write(int position, const scalar::Lookup& lookup) {
  if (!lookup.can_fail) return define(position, value(lookup.argument));
  const std::string word = kernel_.argument("uint32*", "fault_word", argument::FaultWord{});
  const std::string code = kernel_.argument("uint32", "fault_code", argument::FaultCode{});
  const std::string extent = kernel_.size(lookup.extent, true);
  define(position, fmt::format("look_up({}, {}, {}, {}, {})", value(lookup.argument), extent,
                               test(lookup.when, laned_.varies_by_lane(position)), word, code));
}

void BodyWriter::write(int position, const scalar::Accumulate& accumulate) {
  const DType type = region_.body[position].type;
  const char* each = laned_.varies_by_lane(position) || laned_.is_along_row() ? "EACH_LANE " : "";
  define(position, literal_text(identity_of(accumulate.op, type), type));
  const auto* term = region_.body[accumulate.argument].as<scalar::Apply>();
  const bool sums_products = is_float(type) && accumulate.op == ir::ScalarOp::kAdd && term != nullptr &&
                             term->op == ir::ScalarOp::kMul;
  for_each_in_row(accumulate.argument, [&] {
    if (sums_products) {
      return line("{0}{1} = fma({2}, {3}, {1});", each, value(position), value(term->arguments[0]),
                  value(term->arguments[1]));
    }
    line("{0}{1} = op_{2}({1}, {3});", each, value(position), accumulate.op, value(accumulate.argument));
  });
  if (team_.size == 1) return;
  const std::string call = fmt::format("<{}, {}>(v{}, [](auto x, auto y) {{ return op_{}(x, y); }})",
                                       team_.size, team_.stride, position, accumulate.op);
  laned_.varies_by_lane(position) ? line("fold_teams{};", call) : line("v{} = fold_team{};", position, call);
}

void BodyWriter::write(int position, const scalar::AnchorResult& /*anchor*/) {
  define(position, "anchor[lane]");
}

void BodyWriter::compute_before_row(int position) {
  std::vector<bool> is_needed(position + 1);
  is_needed[position] = true;
  for (int user = position; user >= 0; --user) {
    if (!is_needed[user] || !varies_in_row_[user]) continue;
    for (const int need : laned_.needs(user)) is_needed[need] = true;
  }
  for (int need = 0; need <= position; ++need) {
    if (is_needed[need] && !varies_in_row_[need]) compute(need);
  }
}

void BodyWriter::for_each_in_row(int position, const std::function<void()>& use) {
  compute_before_row(position);
  const std::vector<bool> outside = is_in_scope_;
  const size_t outer_depth = depth_;
  const auto first = static_cast<int>(region_.loops.size());
  const ir::Shape row = laned_.thread_row();
  if (team_.size > 1) {
    const std::string member = fmt::format("threadIdx.x / {} % {}", team_.stride, team_.size);
    const std::string points = formula(ir::product(row));
    if (turns() > 0) {
      line("UNROLL for (int turn = 0; turn < {}; ++turn) {{", turns());
      line("  const Index point = {} + turn * {};", member, team_.size);
      line("  if (point >= {}) continue;", points);
    } else {
      line("#pragma unroll 4");
      line("for (Index point = {}; point < {}; point += {}) {{", member, points, team_.size);
    }
    ++depth_;
    line("{}", write_unflatten(kernel_, "point", first, row));
  } else {
    for (size_t axis = 0; axis < row.size(); ++axis) {
      const Dim inner = ir::product(std::span(row).subspan(axis));
      const bool is_innermost = axis + 1 == row.size();
      line("#pragma unroll {}", known_at_most(inner, kMaxUnrolledRow) ? "" : is_innermost ? "4" : "1");
      line("for (Index i{0} = 0; i{0} < {1}; ++i{0}) {{", first + axis, formula(row[axis]));
      ++depth_;
    }
  }
  compute(position);
  use();
  while (depth_ > outer_depth) {
    --depth_;
    line("}}");
  }
  is_in_scope_ = outside;
}

// How often each thread of a team goes round its loop over the row, if that is few enough to unroll. Else
// zero.
int64_t BodyWriter::turns() const {
  const Dim turns = ceil_div(ir::product(laned_.thread_row()), team_.size);
  const bool is_short = turns.is_constant() && turns.constant() * laned_.lanes() <= 2 * kMaxKeptRegisters;
  return team_.size > 1 && is_short ? turns.constant() : 0;
}

// A norm or a softmax passes over its row several times. This reads it once, with all loads in flight
// together.
void BodyWriter::keep_row() {
  const ir::Task& task = kernel_.task();
  std::vector<int> loads;
  int64_t registers = 0;
  for (const bool takes_constants : {false, true}) {
    for (int position = 0; position < std::ssize(region_.body); ++position) {
      const auto* load = region_.body[position].as<scalar::Load>();
      if (load == nullptr || !varies_in_row_[position] ||
          task.operands[load->operand].is_constant != takes_constants)
        continue;
      const bool is_run = laned_.loaded_run(position, task).has_value();
      const DType held = is_run ? task.operands[load->operand].dtype : region_.body[position].type;
      const int64_t more = turns() * ceil_div(int64_t{is_run ? laned_.lanes() : 1} * size_of(held), 4);
      if ((!is_run && laned_.varies_by_lane(position)) || registers + more > kMaxKeptRegisters) continue;
      registers += more;
      line("{} kept{}[{}];", is_run ? fmt::format("Run<{}, kLanes>", type_name(held)) : type_name(held),
           position, turns());
      loads.push_back(position);
    }
  }
  for (const int load : loads) {
    for_each_in_row(load, [&] { line("kept{0}[turn] = v{0};", load); });
    is_kept_[load] = true;
  }
}

// An index must be in range even where the result does not depend on it, as on an axis of size 1.
void BodyWriter::check_unread_indices() {
  std::vector<bool> is_needed(region_.body.size());
  is_needed.back() = true;
  for (int position = static_cast<int>(region_.body.size()) - 1; position >= 0; --position) {
    if (!is_needed[position]) {
      if (region_.body[position].as<scalar::Lookup>() == nullptr) continue;
      varies_in_row_[position] ? for_each_in_row(position, [] {}) : compute(position);
    }
    for (const int need : laned_.needs(position)) is_needed[need] = true;
  }
}

void BodyWriter::write_store(int position) {
  const ir::Task& task = kernel_.task();
  const std::string output = kernel_.pointer(static_cast<int>(task.operands.size()) - 1);
  line("{} result[kLanes]; EACH_LANE result[lane] = {};", type_name(region_.body[position].type),
       value(position));
  const bool stores_lanes = region_.stores_row || !laned_.is_along_row();
  const auto is_uniform = [&](const ir::InRange& part) {
    return !part.index.uses_variable(laned_.lane_variable());
  };
  if (const auto run = laned_.stored_run(task); run && std::ranges::all_of(region_.store_when, is_uniform)) {
    const std::string offset = formula(run->offset);
    line("if ({}) store_run<{}>(at({}, {}), result, live_lanes);", test(region_.store_when), run->alignment,
         output, offset);
  } else {
    const std::string offset = formula(region_.store_offset);
    line("EACH_LANE if ({}) store(at({}, {}), result[lane]);",
         stores_lanes ? test(region_.store_when, true) : test(region_.store_when) + " && lane == 0", output,
         offset);
  }
}

void BodyWriter::pass_on(const std::string& array) {
  const int result = static_cast<int>(region_.body.size()) - 1;
  compute(result);
  line("EACH_LANE {}[lane] = widen(convert<{}>({}));", array, type_name(kernel_.task().output().dtype),
       value(result));
}

void BodyWriter::store() {
  const int result = static_cast<int>(region_.body.size()) - 1;
  if (region_.stores_row && turns() > 0) keep_row();
  check_unread_indices();
  if (region_.stores_row) return for_each_in_row(result, [&] { write_store(result); });
  compute(result);
  if (team_.size > 1) line("if (threadIdx.x / {} % {} != 0) return;", team_.stride, team_.size);
  write_store(result);
}

}  // namespace tenon::backends::cuda
