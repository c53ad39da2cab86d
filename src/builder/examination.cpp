#include "builder/examination.h"

#include "base/error.h"
#include "builder/calibration.h"
#include "builder/fingerprint.h"
#include "builder/given_samples.h"
#include "builder/judgement.h"
#include "builder/scripted_model.h"
#include "builder/step_profile.h"

namespace tenon::builder {
namespace {

using Program = std::shared_ptr<const runtime::Program>;

// Calls `examine_one` for each sample, until one fails. It gets the sample, and whether that is the first.
Examination examine_each(const std::function<std::optional<Sample>(int64_t)>& sample_at,
                         const std::function<Examination(const Sample&, bool)>& examine_one) {
  Examination all;
  std::vector<CheckInfo> checks;
  while (const std::optional<Sample> sample = all.fault ? std::nullopt : sample_at(std::ssize(checks))) {
    Examination one = examine_one(*sample, checks.empty());
    checks.push_back(one.checks.front());
    one.shapes = checks.back().shapes;
    if (checks.size() == 1 || one.fault) all = std::move(one);
  }
  if (checks.empty()) throw bad_input("there are no samples");
  all.checks = std::move(checks);
  return all;
}

// For an engine that agrees with the reference. Where that in turn agrees with the sample, a near tie or the
// sum of two small errors is all that parts the engine from it.
std::optional<Fault> compare_with_expected(const Verification& passed, const Yardstick& yardstick,
                                           ThreadPool& pool) {
  const Sample& sample = passed.sample;
  if (passed.outputs.empty() || !compare_with_given(yardstick, sample.expected, passed.outputs, pool).drift)
    return std::nullopt;
  const auto drift = compare_with_given(yardstick, sample.expected, passed.reference, pool).drift;
  if (!drift) return std::nullopt;
  return Fault{
      Cause::kExpected,
      fmt::format("the engine computes what its model says, but against the sample's own outputs, {}",
                  *drift)};
}

void excuse_drift_for(Purpose purpose, const runtime::Plan& plan, Verification& result) {
  Comparison& comparison = result.comparison;
  if (purpose == Purpose::kFaults && comparison.drift) comparison.excuse("the steps were checked one by one");
  if (comparison.drift && !plan.calibrations.empty() && result.sample.name.empty())
    comparison.excuse("only the steps were checked, since calibrated scales do not suit made-up inputs");
}

// A model, or a part of one, that is a single plan.
class PlanExaminer {
 public:
  PlanExaminer(Subject subject, const Program& program, Purpose purpose, const Site& site)
      : subject_(std::move(subject)), purpose_(purpose), site_(site) {
    subject_.model.symbols = program->plan().symbols;
    compiled_ = retrace(subject_, program, site);
  }

  Examination examine(Sample sample, bool is_first) {
    const bool reports = purpose_ == Purpose::kReport;
    sample.runs_all_kernels = is_first;
    // Later samples of the user's are watched closely only if their outputs are off.
    sample.scrutiny = !is_first && !sample.name.empty() ? Scrutiny::kOutputs
                      : is_first && reports             ? Scrutiny::kFull
                                                        : Scrutiny::kSuspicious;
    Verification result = judge(compiled_, subject_, sample, truth_for(sample), site_);
    if (purpose_ != Purpose::kVerdict && !result.fault && !result.has_passed() &&
        result.sample.scrutiny != Scrutiny::kFull) {
      result.sample.scrutiny = Scrutiny::kFull;
      result = judge(compiled_, subject_, Sample(result.sample), truth_for(sample), site_);
    }
    excuse_drift_for(purpose_, compiled_.program->plan(), result);
    if (result.has_passed())
      result.fault = compare_with_expected(result, yardstick_for(subject_.model.graph, site_), site_.pool);

    Examination found{.checks = {result.comparison.report}, .fault = result.fault};
    if (reports && (is_first || !result.has_passed())) found.steps = profile_steps(compiled_, result, site_);
    if (!result.fault && result.comparison.drift) found.fault = blame_drift(result, found.steps);
    if (!found.fault) return found;
    Fault& fault = *found.fault;
    if (!fault.step) fault.step = first_step_of(fault.layers);
    if (reports && fault.cause != Cause::kExpected)
      found.reproducer = reproduce(fault, compiled_, subject_.model, result.sample, site_);
    return found;
  }

 private:
  Fault blame_drift(const Verification& drifted, std::span<const StepCheck> steps) const {
    Fault fault = blame_precision(compiled_, steps, drifted.comparison);
    if (fault.cause != Cause::kRounding || purpose_ != Purpose::kReport) return fault;
    return blame_8_bits(subject_, choice_in(compiled_.program->plan(), site_), drifted, site_)
        .value_or(fault);
  }

  GroundTruth& truth_for(const Sample& sample) {
    if (!truth_ || truth_bindings_ != sample.bindings)
      truth_.emplace(subject_.model, std::span(&sample, 1), site_);
    truth_bindings_ = sample.bindings;
    return *truth_;
  }

  std::optional<int> first_step_of(const ir::Sources& layers) const {
    const std::vector<lowering::Job>& jobs = compiled_.lowered.jobs;
    const auto job = std::ranges::find_if(jobs, [&](const lowering::Job& candidate) {
      return std::ranges::find_first_of(candidate.sources, layers) != candidate.sources.end();
    });
    return job == jobs.end() ? std::nullopt : std::optional<int>(job - jobs.begin());
  }

  Subject subject_;
  Purpose purpose_;
  const Site& site_;
  Compiled compiled_;
  std::optional<GroundTruth> truth_;
  ir::Bindings truth_bindings_;
};

// Each part on what the interpreter gave it, and then the whole.
class ScriptExaminer {
 public:
  ScriptExaminer(const Subject& subject, const Program& program, Purpose purpose, const Site& site)
      : subject_(subject), program_(program), purpose_(purpose), site_(site), script_(subject, site) {
    for (const lowering::Part& part : script_.parts())
      parts_.push_back(std::make_unique<PlanExaminer>(Subject{{part.graph}, part.graph},
                                                      program->parts().at(parts_.size()), purpose, site));
  }

  Examination examine(const Sample& sample, bool /*is_first*/) {
    const Rehearsal rehearsal = script_.rehearse(sample);
    Examination found = examine_parts(rehearsal);
    Verification whole =
        found.fault ? script_.verify(*program_, rehearsal) : script_.judge(*program_, rehearsal);
    excuse_drift_for(purpose_, program_->plan(), whole);
    found.checks = {whole.comparison.report};
    if (found.fault) return found;
    if (whole.has_passed()) {
      found.fault = compare_with_expected(whole, yardstick_for(subject_.model.graph, site_), site_.pool);
      return found;
    }
    found.fault = whole.fault.value_or(Fault{
        Cause::kRounding, whole.comparison.drift.value_or("") + ", though each part is right on its own"});
    if (purpose_ == Purpose::kReport)
      found.reproducer = reproduce(subject_.model, choice_in(program_->plan(), site_), whole.sample, site_);
    return found;
  }

 private:
  Examination examine_parts(const Rehearsal& rehearsal) {
    Examination all;
    for (size_t part = 0; part < parts_.size(); ++part) {
      const std::vector<Sample>& samples = rehearsal.parts[part];
      Examination own;
      if (!all.fault && !samples.empty()) own = parts_[part]->examine(samples.front(), /*is_first=*/true);
      if (own.fault) {
        if (own.fault->step) *own.fault->step += static_cast<int>(all.steps.size());
        all.fault = std::move(own.fault);
        all.reproducer = std::move(own.reproducer);
      }
      own.steps.resize(program_->plan().parts[part].steps.size());
      all.steps.insert(all.steps.end(), own.steps.begin(), own.steps.end());
    }
    return all;
  }

  const Subject& subject_;
  Program program_;
  Purpose purpose_;
  const Site& site_;
  ScriptedModel script_;
  std::vector<std::unique_ptr<PlanExaminer>> parts_;
};

std::optional<Sample> given_sample(const Samples& samples, int64_t position, const runtime::Plan& plan) {
  const auto given = samples(position);
  return given ? std::optional(adopt_sample(*given, plan)) : std::nullopt;
}

}  // namespace

Examination examine(const Program& program, const ir::Graph& imported, BuildOptions options,
                    const CheckOptions& request, Purpose purpose, const Workshop& workshop) {
  const runtime::Plan& plan = program->plan();
  options.samples = nullptr;
  if (request.tolerance) options.tolerance = request.tolerance;
  Crew crew(workshop);
  const Site site = crew.site(options);
  Subject subject{configure(imported, options)};
  subject.simplified = simplify(subject.model.graph, site);
  choose_typical_sizes(subject.model, subject.simplified, {}, Log());
  subject.model.symbols = plan.symbols;

  const std::vector<Sample> made_up =
      request.shapes.empty() ? samples_to_check(subject.model)
                             : std::vector<Sample>{{runtime::bind_named_shapes(plan, request.shapes)}};
  const auto sample_at = [&](int64_t position) {
    if (request.samples) {
      std::optional<Sample> given = given_sample(request.samples, position, plan);
      if (given && !plan.calibrations.empty()) require_numbers(*given, subject.model.graph);
      return given;
    }
    return position < std::ssize(made_up) ? std::optional(made_up[position]) : std::nullopt;
  };
  if (plan.needs_host()) {
    ScriptExaminer examiner(subject, program, purpose, site);
    return examine_each(sample_at, std::bind_front(&ScriptExaminer::examine, &examiner));
  }
  PlanExaminer examiner(subject, program, purpose, site);
  return examine_each(sample_at, std::bind_front(&PlanExaminer::examine, &examiner));
}

Examination examine_lean(const runtime::Program& program, double tolerance, const CheckOptions& request) {
  const Error useless =
      bad_input("the engine is lean, and so has no reference: give samples with their outputs");
  if (!request.samples) throw useless;
  const runtime::Plan& plan = program.plan();
  Yardstick yardstick{.tolerance = request.tolerance.value_or(tolerance)};
  for (const runtime::PlanPort& output : plan.outputs) yardstick.names.push_back(output.name);
  const auto stream = program.device().create_stream(backends::StreamUse::kBuilding);
  ThreadPool pool(1);
  const auto examine_one = [&](const Sample& sample, bool /*is_first*/) {
    if (std::ranges::none_of(sample.expected, &std::optional<ir::Tensor>::has_value)) throw useless;
    const std::vector<ir::Tensor> outputs =
        with_context(sample.name, [&] { return run_once(program, sample, *stream); });
    Comparison comparison = compare_with_given(yardstick, sample.expected, outputs, pool);
    CheckInfo& report = comparison.report;
    report.samples = sample.name;
    report.reference = "the sample's own outputs";
    report.gaps = "the engine is lean, so no step was checked";
    report.shapes = plan.input_shapes(sample.bindings);
    Examination found{.checks = {report}};
    if (comparison.drift)
      found.fault = Fault{Cause::kExpected, "against the sample's own outputs, " + *comparison.drift};
    return found;
  };
  return examine_each([&](int64_t position) { return given_sample(request.samples, position, plan); },
                      examine_one);
}

}  // namespace tenon::builder
