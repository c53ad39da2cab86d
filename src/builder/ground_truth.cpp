#include "builder/ground_truth.h"

#include "builder/assembly.h"
#include "ir/flow.h"
#include "reference/interpreter.h"

namespace tenon::builder {
namespace {

bool is_within_budget(const ir::Graph& graph, const ir::Bindings& bindings, const Site& site) {
  double seconds = 0;
  for (const ir::Node& node : graph.nodes()) {
    if (node.as<ir::Constant>() != nullptr) continue;
    seconds += interpreter_seconds(ir::multiply_adds(node.op, graph.types(node.inputs)).evaluate(bindings),
                                   ir::product(graph.shape(node.output())).evaluate(bindings), site);
  }
  return seconds <= kInterpreterSeconds;
}

std::vector<ir::Tensor> run_unfused(const Configured& model, std::span<const ir::Tensor> inputs,
                                    const ir::Bindings& bindings, const Site& site) {
  const lowering::Lowered lowered = lowering::lower(model.graph, bindings, lowering::Fusing::kNothing);
  std::vector<Choice> choices(lowered.jobs.size());
  site.pool.for_each(std::ssize(choices), [&](int64_t job, int /*thread*/) {
    const backends::Tactic plain = site.workshop.compiler.tactics(lowered.jobs[job].task, bindings).front();
    choices[job] = {plain, plain.compile()};
  });
  const runtime::Program program(assemble(model.graph, model.symbols, lowered, choices, site.pool),
                                 site.workshop.device);
  runtime::Workspace workspace(program, bindings, site.stream);
  workspace.upload_inputs(inputs);
  for (const backends::Call& call : workspace.calls()) site.stream.launch(call, bindings);
  return workspace.download_outputs();
}

}  // namespace

double interpreter_seconds(int64_t multiply_adds, int64_t elements, const Site& site) {
  return static_cast<double>(multiply_adds) / (1.5e9 * site.pool.size()) +
         static_cast<double>(elements) / 2e8;
}

GroundTruth compute_ground_truth(const Configured& model, std::span<const ir::Tensor> inputs,
                                 const ir::Bindings& bindings, const Site& site) {
  if (site.is_on_host() || ir::has_control(model.graph) || is_within_budget(model.graph, bindings, site)) {
    return {reference::run(model.graph, inputs, bindings, site.pool), "the interpreter"};
  }
  return {run_unfused(model, inputs, bindings, site), "the plain tier, unfused"};
}

}  // namespace tenon::builder
