#include "builder/calibration.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/format.h"
#include "builder/fingerprint.h"
#include "builder/given_samples.h"
#include "quantization/cache.h"
#include "quantization/gauge.h"

namespace tenon::builder {
namespace {

using quantization::Gauge;
using quantization::Readers;

// By position in `all`.
std::vector<float> ranges_in_cache(std::string_view text, std::span<const Readers> all,
                                   const ir::Graph& graph) {
  const quantization::Ranges known = quantization::read_cache(text);
  std::vector<float> ranges;
  std::set<std::string> needed, missing;
  for (const Readers& readers : all) {
    float& range = ranges.emplace_back();
    for (const int layer : readers.layers) {
      const std::string& name = *needed.insert(quantization::input_name(graph.layers[layer])).first;
      const auto entry = known.find(name);
      if (entry == known.end()) {
        missing.insert(name);
      } else if (!std::isfinite(entry->second) || entry->second < 0) {
        throw bad_input("the calibration cache gives '{}' the range {}", name, entry->second);
      } else {
        range = std::max(range, entry->second);
      }
    }
  }
  if (missing.empty()) return ranges;
  throw bad_input(
      "the calibration cache lacks {} of the {} tensors that the model multiplies, and may be "
      "another model's: '{}'",
      missing.size(), needed.size(), fmt::join(missing, "', '"));
}

std::vector<ir::Value> tensors_of(std::span<const Readers> all) {
  std::vector<ir::Value> tensors;
  for (const Readers& readers : all) tensors.push_back(readers.input);
  return tensors;
}

// Runs the model in FP32, and shows each gauge its tensor.
class Calibrator {
 public:
  Calibrator(const Subject& subject, std::span<const Readers> all, std::vector<Gauge>& gauges,
             const Site& site)
      : model_(subject.model),
        all_(all),
        gauges_(gauges),
        site_(site),
        program_(load_untuned(with_outputs(subject, tensors_of(all)),
                              {.pins = std::vector<ir::Pin>(model_.graph.layers.size())}, site)) {}

  void choose_smoothing(std::span<const Sample> samples) {
    for (const Sample& sample : samples) {
      show(sample, &Gauge::preview);
      site_.log().progress("smoothing", &sample - samples.data() + 1, std::ssize(samples));
    }
    site_.pool.for_each(std::ssize(gauges_),
                        [&](int64_t gauge, int /*thread*/) { gauges_[gauge].end_preview(); });
  }

  // Returns how many there were.
  int64_t watch_all(std::span<const Sample> first) {
    int64_t seen = 0;
    const auto watch = [&](const Sample& sample) {
      show(sample, &Gauge::watch);
      site_.log().progress("calibrating", ++seen, sample.total);
    };
    std::ranges::for_each(first, watch);
    while (const auto next = site_.options.samples(seen)) watch(adopt_sample(*next, model_));
    site_.pool.for_each(std::ssize(gauges_),
                        [&](int64_t gauge, int /*thread*/) { gauges_[gauge].end_watch(); });
    return seen;
  }

 private:
  void show(const Sample& sample, void (Gauge::*look)(const ir::Tensor&)) {
    require_numbers(sample, model_.graph);
    const std::vector<ir::Tensor> outputs =
        with_context(sample.name, [&] { return run_once(program_, sample, site_.stream); });
    const auto tensors = std::span(outputs).last(gauges_.size());
    site_.pool.for_each(std::ssize(gauges_), [&](int64_t gauge, int /*thread*/) {
      (gauges_[gauge].*look)(tensors[gauge].cast(DType::kFp32));
    });
    const auto spoilt = std::ranges::find_if_not(gauges_, &Gauge::is_finite);
    if (spoilt == gauges_.end()) return;
    throw bad_input("{}: it gives {} an input that is not finite", sample.name,
                    model_.graph.describe(all_[spoilt - gauges_.begin()].layers));
  }

  const Configured& model_;
  std::span<const Readers> all_;
  std::vector<Gauge>& gauges_;
  const Site& site_;
  runtime::Program program_;
};

}  // namespace

void require_numbers(const Sample& sample, const ir::Graph& graph) {
  for (size_t position = 0; position < graph.inputs().size(); ++position) {
    const ir::Tensor& input = sample.inputs.value()[position];
    if (!is_float(input.dtype())) continue;
    const ir::Tensor values = input.cast(DType::kFp32);
    if (std::ranges::any_of(values.elements<float>(), [](float value) { return std::isnan(value); }))
      throw bad_input("{}: input '{}' holds NaN", sample.name, graph.inputs()[position].name);
  }
}

Subject with_outputs(const Subject& subject, std::span<const ir::Value> values) {
  Subject exposed = subject;
  for (const ir::Value value : values) exposed.simplified.add_output(fmt::format("%{}", value.number), value);
  exposed.model.graph = exposed.simplified;
  return exposed;
}

ir::Calibrations calibrate(const Subject& subject, std::span<const Readers> readers,
                           std::span<const Sample> first, const Site& site) {
  const BuildOptions& options = site.options;
  std::vector<float> cached;
  if (options.calibration_cache)
    cached = ranges_in_cache(*options.calibration_cache, readers, subject.model.graph);
  std::vector<Gauge> gauges;
  for (const Readers& each : readers) gauges.emplace_back(each, options.precision);

  if (!first.empty()) {
    Calibrator calibrator(subject, readers, gauges, site);
    if (cached.empty() && options.precision == Precision::kInt8) calibrator.choose_smoothing(first);
    site.log().info("calibrated on {} samples", calibrator.watch_all(first));
  }

  std::vector<ir::LayerCalibration> found(readers.size());
  site.pool.for_each(std::ssize(found), [&](int64_t gauge, int /*thread*/) {
    found[gauge] = cached.empty() ? gauges[gauge].calibration(options.calibration)
                                  : gauges[gauge].calibration(cached[gauge]);
  });
  ir::Calibrations calibrations;
  for (size_t position = 0; position < readers.size(); ++position) {
    for (const int layer : readers[position].layers) calibrations[layer] = found[position];
  }
  return calibrations;
}

}  // namespace tenon::builder
