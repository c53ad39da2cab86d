#include "builder/step_profile.h"

#include <limits>

#include "builder/true_values.h"
#include "quantization/readers.h"
#include "quantization/rewrite.h"

namespace tenon::builder {
namespace {

double error_between(const ir::Tensor& expected, const ir::Tensor& found) {
  const auto widened = [](const ir::Tensor& tensor) {
    return tensor.cast(ir::compute_type(tensor.dtype())).reshaped({tensor.size()});
  };
  const backends::Difference difference = backends::difference(widened(expected), widened(found));
  if (difference.mismatches == 0) return difference.relative_l2(kOutputFloor);
  if (is_float(expected.dtype())) return std::numeric_limits<double>::infinity();
  return std::sqrt(static_cast<double>(difference.mismatches) / static_cast<double>(difference.count));
}

bool uses_fp16(const ir::Task& task) {
  return task.output().dtype == DType::kFp16 || task.precision.operands == DType::kFp16 ||
         std::ranges::any_of(task.stages, uses_fp16);
}

}  // namespace

std::vector<StepCheck> profile_steps(const Compiled& compiled, const Verification& verification,
                                     const Site& site) {
  const std::vector<lowering::Job>& jobs = compiled.lowered.jobs;
  const Sample& sample = verification.sample;
  std::vector<StepCheck> steps(jobs.size());
  if (verification.steps.empty()) return steps;

  std::set<ir::Value> results;
  for (const lowering::Job& job : jobs) results.insert(job.operands.back().value);
  const TrueValues truth =
      sample.has_ground_truth ? find_true_values(compiled.graph, sample, results, site) : TrueValues();

  runtime::Workspace workspace(*compiled.program, sample.bindings, site.stream);
  if (sample.tuned_for) workspace.tune_for(*sample.tuned_for);
  workspace.upload_inputs(sample.inputs.value());
  workspace.poison();
  for (size_t entry = 0; entry < workspace.calls().size(); ++entry) {
    const backends::Call& call = workspace.calls()[entry];
    const int position = workspace.schedule().entries[entry].step;
    StepCheck& step = steps[position];
    step.ms = 1e3 * std::ranges::min(site.stream.time(3, [&] { site.stream.launch(call, sample.bindings); }));
    step.own_error = verification.steps[position].error;

    const lowering::Job& job = jobs[position];
    const auto expected = truth.kept.find(job.operands.back().value);
    if (expected == truth.kept.end()) continue;
    const ir::View& view = job.task.output();
    const Bytes memory = download_view(view, call.operands.back(), sample.bindings, site.stream);
    step.total_error = error_between(result_as_numbers(job.task, expected->second),
                                     result_as_numbers(job.task, read_view(view, memory, sample.bindings)));
    if (!is_float(view.dtype)) continue;
    // An operand that is multiplied in FP16 overflows here, wherever it is stored.
    step.largest = truth.largest[expected->first.number];
    for (int operand = 0; operand < job.task.anchor_operands; ++operand)
      step.largest = std::max(*step.largest, truth.largest[job.operands[operand].value.number]);
  }
  return steps;
}

Fault blame_precision(const Compiled& compiled, std::span<const StepCheck> steps, const Comparison& drifted) {
  const std::string drift = drifted.drift.value_or("");
  if (steps.empty()) return {Cause::kRounding, drift};
  const auto error_of = [](const StepCheck& step) { return step.total_error.value_or(0); };
  const auto fault_at = [&](Cause cause, size_t position, std::string_view problem) {
    const ir::Sources& layers = compiled.lowered.jobs[position].sources;
    return Fault{cause,
                 fmt::format("{}: the step for {} {}", drift, compiled.graph.describe(layers), problem),
                 layers, static_cast<int>(position)};
  };
  for (size_t position = 0; position < steps.size(); ++position) {
    const double largest = steps[position].largest.value_or(0);
    if (largest > ir::kLargestFp16 && uses_fp16(compiled.lowered.jobs[position].task) &&
        error_of(steps[position]) > drifted.report.tolerance) {
      return fault_at(Cause::kOverflow, position,
                      fmt::format("has values up to {:.3g}, and fp16 ends at {}", largest, ir::kLargestFp16));
    }
  }
  auto first = std::ranges::find_if(
      steps, [&](const StepCheck& step) { return error_of(step) > drifted.report.tolerance; });
  const bool is_past = first != steps.end();
  if (!is_past) first = std::ranges::max_element(steps, {}, error_of);
  return fault_at(Cause::kRounding, first - steps.begin(),
                  fmt::format("is right on its own, but its error of {:.2g} is the {}", error_of(*first),
                              is_past ? "first past the tolerance" : "largest"));
}

std::optional<Fault> blame_8_bits(const Subject& subject, const PrecisionChoice& choice,
                                  const Verification& drifted, const Site& site) {
  if (choice.calibrations.empty()) return std::nullopt;
  std::vector<quantization::Readers> readers = quantization::find_readers(subject.simplified);
  std::erase_if(readers, [&, kept = choice.kept_from_8_bits()](const quantization::Readers& group) {
    return !choice.calibrations.contains(group.layers[0]) || kept[group.layers[0]];
  });
  std::set<ir::Value> inputs;
  for (const quantization::Readers& group : readers) inputs.insert(group.input);
  const TrueValues truth = find_true_values(subject.simplified, drifted.sample, inputs, site);

  std::optional<Fault> fault;
  double worst = 0;
  for (const quantization::Readers& group : readers) {
    if (!truth.kept.contains(group.input)) continue;
    const ir::Tensor values = truth.kept.at(group.input).cast(DType::kFp32);
    const ir::LayerCalibration& calibration = choice.calibrations.at(group.layers[0]);
    const double error = quantization::error_as_codes(values, calibration.scales, group.channel_axis);
    if (!(error > worst)) continue;
    worst = error;
    fault =
        Fault{Cause::kRounding,
              fmt::format("{}: 8 bits change the input of {} most, by {:.2g}. It reaches {:.3g}, and its "
                          "calibrated range is {:.3g}",
                          drifted.comparison.drift.value_or(""), subject.simplified.describe(group.layers),
                          error, values.largest_finite(), calibration.range),
              group.layers};
  }
  return fault;
}

}  // namespace tenon::builder
