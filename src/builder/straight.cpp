// Builds a model, or a part of one, that is a single plan.

#include "base/error.h"
#include "base/stopwatch.h"
#include "builder/judgement.h"
#include "builder/pipeline.h"
#include "builder/precedent.h"
#include "builder/promotion.h"
#include "builder/verdict_cache.h"

namespace tenon::builder {
namespace {

// Returns the verification that has drifted furthest. It returns none as soon as `choice` has gained pins
// against overflow, since those may be all that it takes.
std::optional<Verification> verify_all(const Compiled& compiled, const Subject& subject,
                                       PrecisionChoice& choice, std::span<const Sample> samples,
                                       GroundTruth& truth, std::vector<CheckInfo>& checks, const Site& site) {
  std::optional<Verification> worst;
  // New weights for proven kernels can go wrong only in ways that show at any shape, and in the outputs.
  const bool is_proven = has_only_proven_kernels(compiled.program->plan(), site);
  for (Sample sample : samples) {
    if (is_proven && !checks.empty() && sample.name.empty()) break;
    if (is_proven) sample.scrutiny = Scrutiny::kOutputs;
    sample.runs_all_kernels = checks.empty() && !is_proven;
    const Stopwatch stopwatch;
    Verification verification = judge(compiled, subject, sample, truth, site);
    const bool has_drifted = needs_answer(verification, checks);
    site.log().debug("verified against {} in {:.2f} s", checks.back().reference, stopwatch.seconds());
    const bool may_overflow = choice.precision == Precision::kFp16 && sample.judges_precision &&
                              sample.has_ground_truth && (has_drifted || verification.is_unsafe_in_fp16());
    if (may_overflow && pin_large_values(choice, compiled, verification.sample, site)) return std::nullopt;
    if (has_drifted && (!worst || verification.comparison.share > worst->comparison.share))
      worst = std::move(verification);
  }
  return worst;
}

}  // namespace

bool needs_answer(Verification& verification, std::vector<CheckInfo>& checks) {
  if (verification.fault) throw check_failed("{}", verification.fault->message);
  Comparison& comparison = verification.comparison;
  if (comparison.drift && !verification.sample.judges_precision)
    comparison.excuse("the precisions are meant for real inputs, and made-up ones drift");
  checks.push_back(comparison.report);
  return comparison.drift.has_value();
}

Built build_straight(const Subject& subject, PrecisionChoice choice, std::span<const Sample> samples,
                     const Site& site) {
  GroundTruth truth(subject.model, samples, site);
  for (;;) {
    std::optional<Compiled> compiled = load(tune(subject, choice, site, &truth), site);
    const VerdictCache cache(compiled->program->plan(), subject.model, samples, site);
    if (std::optional<Verdict> known = cache.find()) {
      site.log().debug("an earlier build has verified this very plan");
      if (known->pins == choice.pins) return {compiled->program, std::move(known->checks)};
      choice.pins = std::move(known->pins);
      continue;
    }
    std::vector<CheckInfo> checks;
    const std::optional<Verification> drifted =
        verify_all(*compiled, subject, choice, samples, truth, checks, site);
    Built built{std::exchange(compiled, std::nullopt)->program, checks};
    const bool has_new_pins = choice.pins != built.program->plan().pins;
    if (drifted) {
      // The twins need its memory.
      if (!choice.is_all_fp32()) built.program.reset();
      Twin twin(subject, drifted->sample, site);
      const auto measure = [&](const PrecisionChoice& tried) {
        return twin.verify_with(tried).comparison.share;
      };
      if (!answer_drift(*drifted, choice, subject, measure, site)) return built;
    }
    cache.store({checks, choice.pins});
    if (!drifted && !has_new_pins) return built;
  }
}

}  // namespace tenon::builder
