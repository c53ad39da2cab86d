#include "builder/sensitivity.h"

#include <algorithm>
#include <array>
#include <limits>

#include "backends/difference.h"
#include "builder/comparison.h"
#include "builder/decisions.h"
#include "builder/fingerprint.h"
#include "quantization/rewrite.h"

namespace tenon::builder {
namespace {

using quantization::Readers;

// The finished engine breaks ties in its rounding another way than the probe.
constexpr double kProbeShare = 0.9;
// By effort: on how many samples each layer is measured, and how many exempt ones may be tried again.
constexpr std::array<size_t, 4> kSamplesForEachLayer{1, 1, 2, 8}, kSecondChances{0, 4, 12, 64};

// One program that runs any choice of layers in 8 bits, so that trying a choice compiles nothing.
class Probe {
 public:
  Probe(const Subject& subject, const ir::Calibrations& calibrations, std::span<const Readers> readers,
        std::span<const Sample> samples, const Site& site)
      : results_(smooth_results(subject.simplified, readers)),
        layers_(std::ssize(subject.simplified.layers)),
        site_(site),
        program_(switchable(subject, calibrations)) {
    // One unusual sample often decides how many layers must be exempt, so it should say which.
    std::vector<const Readers*> all;
    for (const Readers& group : readers) all.push_back(&group);
    for (const Sample& sample : samples) {
      Example& example = examples_.emplace_back(Example{&sample, run({}, sample)});
      example.hardness = error_on(example, all);
    }
    std::ranges::stable_sort(examples_, std::greater(), &Example::hardness);
  }

  // The worst of the hardest samples, in the tolerance's measure. It looks no further once that is past
  // `enough`.
  double error_with(std::span<const Readers* const> groups, size_t samples,
                    double enough = std::numeric_limits<double>::infinity()) const {
    double worst = 0;
    for (size_t sample = 0; sample < std::min(samples, examples_.size()) && worst <= enough; ++sample)
      worst = std::max(worst, error_on(examples_[sample], groups));
    return worst;
  }

 private:
  struct Example {
    const Sample* sample;
    std::vector<ir::Tensor> exact;
    double hardness = 0;  // Its error with all layers in 8 bits.
  };

  double error_on(const Example& example, std::span<const Readers* const> groups) const {
    const std::vector<ir::Tensor> results = run(groups, *example.sample);
    double worst = 0;
    for (size_t result = 0; result < results.size(); ++result) {
      if (results[result].shape() != example.exact[result].shape()) continue;
      const backends::Difference found = backends::difference(example.exact[result], results[result]);
      // NaN or infinity leaves nothing of a result.
      if (found.mismatches > 0) worst = std::max(worst, 1.0);
      worst = std::max(worst,
                       share_of({"", found.relative_l2(kOutputFloor), found.worst_element(kOutputFloor)}, 1));
    }
    return worst;
  }

  static std::vector<ir::Value> smooth_results(const ir::Graph& graph, std::span<const Readers> all) {
    std::set<ir::Value> products;
    for (const Readers& readers : all) {
      for (const quantization::Product& product : readers.products) products.insert(product.node->output());
    }
    const std::set<ir::Value> results = find_smooth_results(graph, products);
    return {results.begin(), results.end()};
  }

  runtime::Program switchable(const Subject& subject, const ir::Calibrations& calibrations) const {
    Subject probed = with_outputs(subject, results_);
    probed.model.graph = probed.simplified =
        quantization::with_switches(probed.simplified, calibrations, site_.pool);
    return load_untuned(probed, {.pins = std::vector<ir::Pin>(layers_)}, site_);
  }

  std::vector<ir::Tensor> run(std::span<const Readers* const> groups, Sample sample) const {
    std::vector<int64_t> switches(layers_);
    for (const Readers* group : groups) {
      for (const int layer : group->layers) switches[layer] = 1;
    }
    sample.inputs.value().push_back(ir::Tensor::from(DType::kBool, {layers_}, switches));
    const std::vector<ir::Tensor> outputs = run_once(program_, sample, site_.stream);
    return {outputs.end() - std::ssize(results_), outputs.end()};
  }

  std::vector<ir::Value> results_;
  int64_t layers_;
  const Site& site_;
  runtime::Program program_;
  std::vector<Example> examples_;  // The hardest first.
};

// Of groups in rising order of sensitivity, those that cannot have 8 bits: the shortest tail without which
// the rest `passes`, less any that turn out to fit after all.
std::vector<const Readers*> fewest_to_exempt(
    std::vector<const Readers*> groups, size_t second_chances,
    const std::function<bool(std::span<const Readers* const>)>& passes) {
  if (passes(groups)) return {};
  size_t passing = 0;
  for (size_t failing = groups.size(); failing - passing > 1;) {
    const size_t middle = (passing + failing) / 2;
    (passes(std::span(groups).first(middle)) ? passing : failing) = middle;
  }
  const std::vector tail(groups.begin() + static_cast<int64_t>(passing), groups.end());
  groups.resize(passing);
  std::vector<const Readers*> exempt;
  for (size_t position = 0; position < tail.size(); ++position) {
    groups.push_back(tail[position]);
    if (position > 0 && position <= second_chances && passes(groups)) continue;
    groups.pop_back();
    exempt.push_back(tail[position]);
  }
  return exempt;
}

}  // namespace

void exempt_sensitive_layers(PrecisionChoice& choice, const Subject& subject,
                             std::span<const Readers> readers, std::span<const Sample> samples,
                             const Site& site) {
  const Probe probe(subject, choice.calibrations, readers, samples, site);
  const std::vector<bool> kept = choice.kept_from_8_bits();
  std::vector<const Readers*> candidates;
  for (const Readers& group : readers) {
    const double error = probe.error_with(std::array{&group}, kSamplesForEachLayer.at(site.options.effort));
    for (const int layer : group.layers) choice.calibrations.at(layer).sensitivity = error;
    if (std::ranges::any_of(group.layers, [&](int layer) { return !kept[layer]; }))
      candidates.push_back(&group);
    site.log().progress("sensitivity", &group - readers.data() + 1, std::ssize(readers));
  }
  std::ranges::stable_sort(candidates, {}, [&](const Readers* group) {
    return choice.calibrations.at(group->layers[0]).sensitivity;
  });

  const double aim = kProbeShare * yardstick_for(subject.model.graph, site).tolerance;
  int64_t tried = 0;
  const auto passes = [&](std::span<const Readers* const> groups) {
    const double error = probe.error_with(groups, samples.size(), aim);
    site.log().debug("with {} of {} tensors in 8 bits, the error is {}{:.2g}", groups.size(), readers.size(),
                     error > aim ? "at least " : "", error);
    site.log().progress("choosing precisions", ++tried, 0);
    return error <= aim;
  };
  for (const Readers* group : fewest_to_exempt(candidates, kSecondChances.at(site.options.effort), passes)) {
    for (const int layer : group->layers) choice.calibrations.at(layer).exemption = ir::Exemption::kSensitive;
  }
}

}  // namespace tenon::builder
