#include "backends/cuda/epilogue.h"

#include "backends/cuda/body_writer.h"

namespace tenon::backends::cuda {
namespace {

// Loads that a kernel may issue long before it has the sums, as a struct and the function that fills it.
struct Fetch {
  std::string variable;
  BodyWriter loads;
  std::string members, assignments;

  void add(int position, const std::string& type, BodyWriter& finish) {
    loads.compute(position);
    members += fmt::format(" {} v{};", type, position);
    assignments += fmt::format("v{}, ", position);
    finish.provide(position, fmt::format("{}.v{}", variable, position));
  }
};

}  // namespace

double epilogue_instructions(const ir::Task& task) {
  double instructions = 1;
  for (const ir::Instruction& instruction : task.region.body) {
    if (instruction.as<ir::scalar::Load>() != nullptr) instructions += 1;
    if (instruction.as<ir::scalar::Encode>() != nullptr) instructions += 2;
    const auto* apply = instruction.as<ir::scalar::Apply>();
    if (apply != nullptr)
      instructions += apply->op >= ir::ScalarOp::kSqrt && apply->op <= ir::ScalarOp::kAtanh ? 10 : 1;
  }
  return instructions;
}

bool depends_on_row(ir::Region epilogue) {
  bool depends = false;
  for (ir::Instruction& instruction : epilogue.body)
    for_each_dim(instruction, [&](const ir::Dim& formula) { depends |= formula.uses_variable(0); });
  return depends;
}

void declare_epilogue(KernelWriter& kernel, int lanes, const std::string& name) {
  declare_epilogue(kernel, lanes, name, kernel.task().region);
}

void declare_epilogue(KernelWriter& kernel, int lanes, const std::string& name, const ir::Region& region) {
  const ir::Task& task = kernel.task();
  const LanedRegion laned(region, lanes);
  const std::vector<bool> varies_by_row = find_varying(laned.region(), 0);
  Fetch columns{"columns", {kernel, laned}};
  Fetch elements{"elements", {kernel, laned}};
  BodyWriter finish(kernel, laned);
  for (int position = 0; position < std::ssize(laned.region().body); ++position) {
    const ir::Instruction& instruction = laned.region().body[position];
    const auto* load = instruction.as<ir::scalar::Load>();
    const bool is_run = laned.loaded_run(position, task).has_value();
    if (load == nullptr || !laned.needs(position).empty() || (!is_run && lanes > 1)) continue;
    const std::string type =
        is_run ? fmt::format("Run<{}, kLanes>", type_name(task.operands[load->operand].dtype))
               : type_name(instruction.type);
    (varies_by_row[position] || !task.operands[load->operand].is_constant ? elements : columns)
        .add(position, type, finish);
  }
  const bool passes_on = kernel.passes_result_on();
  passes_on ? finish.pass_on("values") : finish.store();

  const std::string runs = kernel.size(laned.thread_loops()[1]);
  kernel.declare(fmt::format(
      R"(struct {name} {{
const Arguments& a;
static constexpr int kLanes = {lanes};
struct Columns {{{column_members} }};
struct Elements {{{element_members} }};
INLINE Columns fetch(Index i1) const {{
  if (i1 >= Index({runs})) return {{}};
{column_loads}  return {{{column_values}}};
}}
INLINE Elements fetch(Index i0, Index i1) const {{
  if (i0 == kNoRow || i1 >= Index({runs})) return {{}};
{element_loads}  return {{{element_values}}};
}}
INLINE void {verb}(Index i0, Index i1, const float (&anchor)[kLanes], const Columns& columns, const Elements& elements{values}) const {{{clear}
  if (i0 == kNoRow || i1 >= Index({runs})) return;
{finish}}}
}};)",
      fmt::arg("name", name), fmt::arg("verb", passes_on ? "compute" : "finish"),
      fmt::arg("values", passes_on ? ", float (&values)[kLanes]" : ""),
      fmt::arg("clear", passes_on ? " EACH_LANE values[lane] = 0;" : ""), fmt::arg("lanes", lanes),
      fmt::arg("runs", runs), fmt::arg("column_members", columns.members),
      fmt::arg("column_loads", columns.loads.text()), fmt::arg("column_values", columns.assignments),
      fmt::arg("element_members", elements.members), fmt::arg("element_loads", elements.loads.text()),
      fmt::arg("element_values", elements.assignments), fmt::arg("finish", finish.text())));
}

}  // namespace tenon::backends::cuda
