#include "builder/verification.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/error.h"
#include "builder/decisions.h"
#include "builder/ground_truth.h"
#include "builder/samples.h"
#include "builder/step_check.h"
#include "ir/flow.h"
#include "reference/interpreter.h"

namespace tenon::builder {
namespace {

// Outputs smaller than this are compared absolutely.
constexpr double kOutputFloor = 0.01;
// One element may be off by this many tolerances, relative to the largest.
constexpr double kWorstElementTolerances = 10;

// Whether rounding can move a result by a whole step of quantisation. Each Quantize is
// still checked exactly, on the values that it was given.
bool is_quantized(const ir::Graph& model) {
  return std::ranges::any_of(model.nodes(), [&](const ir::Node& node) {
    return (node.as<ir::Quantize>() != nullptr && model.constant(node.inputs[0]) == nullptr) ||
           std::ranges::any_of(ir::subgraphs_of(node.op),
                               [](const ir::Graph* body) { return is_quantized(*body); });
  });
}

// What a Quantize can give, as the numbers that it stands for. Other tensors stay as they are.
ir::Tensor as_numbers(const ir::Tensor& tensor, ThreadPool& pool) {
  const DType dtype = tensor.dtype();
  if (!is_compact(dtype) && (!is_integer(dtype) || size_of(dtype) > 2)) return tensor;
  const ir::Tensor one = ir::Tensor::from<float>(DType::kFp32, ir::Extents(tensor.shape().size(), 1), {1});
  return reference::evaluate(ir::Dequantize{}, std::array{tensor, one}, {}, pool).front();
}

double default_tolerance(const ir::Graph& model, const Site& site) {
  if (is_quantized(model)) return 0.35;
  const Precision precision = site.options.precision;
  if (precision == Precision::kFp16 || (precision == Precision::kTf32 && !site.is_on_host())) return 5e-2;
  double tolerance = 1e-4;
  for (int value = 0; value < model.value_count(); ++value) {
    if (model.type({value}).dtype == DType::kFp16) tolerance = std::max(tolerance, 1e-2);
    if (model.type({value}).dtype == DType::kBf16) tolerance = 5e-2;
  }
  return tolerance;
}

// By job: the cheapest ones that fit in the budget. The rest were checked against the plain tier in tuning.
std::vector<bool> affordable_jobs(const lowering::Lowered& lowered, const ir::Bindings& bindings,
                                  const Site& site) {
  std::vector<std::pair<double, size_t>> costs;
  for (const lowering::Job& job : lowered.jobs) {
    int64_t elements =
        ir::product(job.task.output().shape).evaluate(bindings) * std::ssize(job.task.region.body);
    for (const ir::View& view : job.task.operands) elements += 4 * ir::product(view.shape).evaluate(bindings);
    costs.emplace_back(interpreter_seconds(job.task.multiply_adds().evaluate(bindings), elements, site),
                       costs.size());
  }
  std::ranges::sort(costs);
  std::vector<bool> affordable(costs.size());
  double budget = 2 * kInterpreterSeconds;
  for (const auto& [cost, job] : costs) affordable[job] = (budget -= cost) >= 0;
  return affordable;
}

// Runs the steps one by one, and checks each on the values that it was given. Returns the overflowing layers.
ir::Sources run_and_check_steps(const Compiled& compiled, runtime::Workspace& workspace, const Site& site) {
  const std::vector<bool> affordable = affordable_jobs(compiled.lowered, workspace.bindings(), site);
  ir::Sources overflowing;
  std::set<std::pair<runtime::Location::Space, int>> overflowed_buffers;
  for (size_t entry = 0; entry < workspace.calls().size(); ++entry) {
    const int step = workspace.schedule().entries[entry].step;
    const lowering::Job& job = compiled.lowered.jobs[step];
    site.stream.launch(workspace.calls()[entry], workspace.bindings());
    const StepVerdict verdict = affordable[step] ? check_step(compiled.graph, job, workspace.calls()[entry],
                                                              workspace.bindings(), site.stream, site.pool)
                                                 : StepVerdict();
    if (verdict.fault) {
      throw check_failed("the step for {}, with the tactic '{}', is wrong: {}",
                         compiled.graph.describe(job.sources), compiled.program->plan().steps[step].tactic,
                         *verdict.fault);
    }
    if (verdict.overflows)
      overflowed_buffers.emplace(job.operands.back().location.space, job.operands.back().location.buffer);
    const auto touches_overflow = [&](const lowering::Placement& operand) {
      return overflowed_buffers.contains({operand.location.space, operand.location.buffer});
    };
    if (std::ranges::any_of(job.operands, touches_overflow))
      overflowing = ir::merge(overflowing, job.sources);
    site.log().progress("verifying", static_cast<int64_t>(entry) + 1, std::ssize(workspace.calls()));
  }
  return overflowing;
}

// A missing ordering edge or a read of memory that nothing wrote shows as a difference here.
void check_replay(const runtime::Plan& plan, runtime::Workspace& workspace,
                  std::span<const ir::Tensor> serial, backends::Stream& stream) {
  const auto recording = stream.record(workspace.calls(), workspace.bindings());
  for (int round = 0; round < 2; ++round) {
    workspace.poison();
    stream.replay(*recording);
    const std::vector<ir::Tensor> replayed = workspace.download_outputs();
    for (size_t output = 0; output < serial.size(); ++output) {
      if (replayed[output] != serial[output]) {
        throw check_failed("output '{}' differs between a replay and running the steps one by one",
                           plan.outputs[output].name);
      }
    }
  }
}

}  // namespace

Verification verify(const Compiled& compiled, const Configured& model, const Sample& sample,
                    const Site& site) {
  const runtime::Plan& plan = compiled.program->plan();
  const ir::Bindings& bindings = sample.bindings;
  std::vector<ir::Tensor> inputs = sample.inputs ? *sample.inputs : sample_inputs(plan, bindings);
  std::optional<GroundTruth> truth;
  const auto find_truth = [&] { truth = compute_ground_truth(model, inputs, bindings, site); };
  const std::string failure = failure_of(find_truth);
  if (!truth) {
    for (const std::vector<ir::Tensor>& guess : guess_inputs(plan.inputs, bindings)) {
      inputs = guess;
      if (failure_of(find_truth).empty()) break;
    }
  }

  Verification result;
  if (truth) {
    runtime::Workspace workspace(*compiled.program, bindings, site.stream);
    runtime::verify(workspace.schedule(), plan, bindings);
    workspace.upload_inputs(inputs);
    workspace.poison();
    ir::Sources overflowing = run_and_check_steps(compiled, workspace, site);
    std::vector<ir::Tensor> outputs;
    const std::string fault = failure_of([&] { outputs = workspace.download_outputs(); });
    if (fault.empty()) {
      check_replay(plan, workspace, outputs, site.stream);
      if (model.follows_decisions)
        truth->outputs = follow_decisions(model.graph, inputs, outputs, bindings, site.pool);
      result = compare_outputs(model.graph, truth->outputs, outputs, site);
    } else {
      result.drift = fault + ", but not in the reference";
      result.is_garbage = true;
    }
    result.overflowing = std::move(overflowing);
    result.report.reference = truth->source;
  } else {
    result.report.gaps =
        fmt::format("nothing was checked at these shapes, since no samples suit the model ({})", failure);
  }
  result.report.samples = kSampleOrigin;
  for (size_t input = 0; input < inputs.size(); ++input)
    result.report.shapes[plan.inputs[input].name] = inputs[input].shape();
  result.inputs = std::move(inputs);
  return result;
}

void allow_for_sensitivity(Verification& drifted, const ir::Graph& model, std::span<const ir::Tensor> inputs,
                           const ir::Bindings& bindings, const Site& site) {
  const std::vector<ir::Tensor> exact = reference::run(model, inputs, bindings, site.pool);
  // A tolerance that the user has set below rounding is theirs to hear about.
  BuildOptions usual = site.options;
  usual.tolerance.reset();
  bool is_sensitive = true;
  failure_of([&] {
    is_sensitive = compare_outputs(model, exact, run_shaken(model, inputs, bindings, site.pool),
                                   {usual, site.workshop, site.pool, site.stream})
                       .drift.has_value();
  });
  if (!is_sensitive) return;
  drifted.report.gaps = fmt::format(
      "the steps were checked only one by one, since rounding alone moves the reference past the tolerance "
      "on "
      "these samples ({})",
      drifted.drift.value_or(""));
  drifted.drift.reset();
}

Verification compare_outputs(const ir::Graph& model, std::span<const ir::Tensor> expected,
                             std::span<const ir::Tensor> outputs, const Site& site) {
  Verification result;
  CheckInfo& report = result.report;
  report.tolerance = site.options.tolerance.value_or(default_tolerance(model, site));
  const auto comparable = [&, allows_steps = is_quantized(model)](const ir::Tensor& tensor) {
    return allows_steps ? as_numbers(tensor, site.pool) : tensor;
  };
  for (size_t output = 0; output < outputs.size(); ++output) {
    if (outputs[output].shape() != expected[output].shape()) {
      result.drift = fmt::format("output '{}' is {}, not {}", model.outputs()[output].name,
                                 outputs[output].type(), expected[output].type());
      result.is_garbage = true;
      continue;
    }
    const backends::Difference found =
        backends::difference(comparable(expected[output]), comparable(outputs[output]));
    const OutputError error{model.outputs()[output].name, found.relative_l2(kOutputFloor),
                            found.worst_element(kOutputFloor)};
    report.outputs.push_back(error);
    result.is_garbage |= is_float(outputs[output].dtype()) &&
                         (found.mismatches > 0 || error.relative_l2 > std::max(0.5, report.tolerance));
    if (found.mismatches > 0) {
      result.drift = fmt::format("{} of the {} elements of output '{}' do not match the reference",
                                 found.mismatches, found.count, error.name);
    } else if (error.relative_l2 > report.tolerance ||
               error.worst_element > kWorstElementTolerances * report.tolerance) {
      result.drift = fmt::format(
          "output '{}' has a relative error of {:.2g}, and {:.2g} in its worst element, against a tolerance "
          "of {:.2g}",
          error.name, error.relative_l2, error.worst_element, report.tolerance);
    }
  }
  return result;
}

}  // namespace tenon::builder
