#include "builder/eight_bits.h"

#include <algorithm>
#include <utility>

#include "builder/promotion.h"
#include "builder/sensitivity.h"
#include "builder/speed_choice.h"
#include "ir/flow.h"

namespace tenon::builder {
namespace {

bool has_quantize_nodes(const ir::Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [&](const ir::Node& node) {
    return node.as<ir::Quantize>() != nullptr && graph.constant(node.inputs[1]) != nullptr;
  });
}

// Returns false, and says why, if the model leaves nothing to calibrate.
bool takes_calibration(const ir::Graph& graph, std::span<const quantization::Readers> readers,
                       bool has_source_of_scales, const Site& site) {
  const Precision precision = site.options.precision;
  const auto own =
      std::ranges::count_if(graph.nodes(), &ir::NodePrecision::multiplies_codes, &ir::Node::precision);
  if (own > 0) {
    size_t others = 0;
    for (const quantization::Readers& group : readers) others += group.products.size();
    site.log().info("{} convolutions and products have the model's own scales, and {} stay in floats", own,
                    others);
    if (site.options.calibration_cache)
      site.log().warn("the calibration cache is of no use to a model with scales of its own");
  } else if (readers.empty()) {
    site.log().warn(
        "nothing runs in {}: that takes a convolution or matrix product outside If and Loop, whose input is "
        "fp32, fp16 or bf16, and whose second operand is constant and finite, with at most {} terms to a sum",
        precision, ir::kMaxCodeDepth);
  } else if (has_source_of_scales) {
    return true;
  } else if (has_quantize_nodes(graph)) {
    site.log().warn("nothing runs in {}, since the model's own scales suit no product. Give samples (--data)",
                    precision);
  } else {
    throw bad_input(
        "{} needs scales: give samples of real inputs (--data), a calibration cache "
        "(--calibration-cache), or a model with QuantizeLinear and DequantizeLinear nodes",
        precision);
  }
  return false;
}

// Such a range says nothing of the values to come, and would round them all away.
void exempt_layers_without_range(ir::Calibrations& calibrations, const ir::Graph& graph, const Log& log) {
  ir::Sources layers;
  for (auto& [layer, calibration] : calibrations) {
    if (calibration.range > 0) continue;
    calibration.exemption = ir::Exemption::kSensitive;
    layers.push_back(layer);
  }
  if (!layers.empty())
    log.warn("calibration gives the input of {} a range of zero, so it stays in floats",
             some_of(layers, graph));
}

// Which layers are slower in 8 bits does not depend on the scales, and so is kept.
void calibrate_anew(ir::Calibrations& calibrations, const Subject& subject,
                    std::span<const quantization::Readers> readers, std::span<const Sample> given,
                    const Site& site) {
  const ir::Calibrations earlier = std::exchange(calibrations, site.log().timed("calibrating", [&] {
    return calibrate(subject, readers, given, site);
  }));
  for (auto& [layer, calibration] : calibrations) {
    if (earlier.contains(layer) && earlier.at(layer).exemption == ir::Exemption::kSlower)
      calibration.exemption = ir::Exemption::kSlower;
  }
  exempt_layers_without_range(calibrations, subject.model.graph, site.log());
}

}  // namespace

void require_kernels_for_precision(const Site& site) {
  if (site.options.precision != Precision::kFp8 || site.target().has_fp8) return;
  throw unavailable("fp8 needs a card from sm_89 on, but this is {} ({}). Use int8 or fp16",
                    site.target().name, site.target().target);
}

void choose_8_bit_layers(PrecisionChoice& choice, const Subject& subject, std::span<const Sample> given,
                         const Site& site) {
  const BuildOptions& options = site.options;
  if (!has_8_bits(options.precision)) {
    if (options.calibration_cache)
      site.log().warn("the calibration cache is of no use in {}", options.precision);
    if (options.calibration != BuildOptions().calibration)
      site.log().warn("the method of calibration is of no use in {}", options.precision);
    return;
  }
  const std::vector<quantization::Readers> readers = quantization::find_readers(subject.simplified);
  const bool was_calibrated = !choice.calibrations.empty(), is_refit = site.workshop.precedent != nullptr;
  const bool has_source_of_scales = was_calibrated || !given.empty() || options.calibration_cache;
  if (!takes_calibration(subject.simplified, readers, has_source_of_scales, site)) return;

  const bool keeps_scales = was_calibrated && (!is_refit || given.empty());
  if (!keeps_scales) {
    calibrate_anew(choice.calibrations, subject, readers, given, site);
  } else if (is_refit) {
    site.log().warn(
        "without samples, the refit keeps its old scales, which suit only weights near the old ones");
  }
  // A tier is asked for to see its kernels run, fast or not.
  const bool wants_speed = !site.is_on_host() && !options.tier;
  if (wants_speed) exempt_stems(choice, readers);
  if (keeps_scales) return;

  if (wants_speed && !is_refit && options.effort > 0 && !ir::has_control(subject.simplified))
    site.log().timed("timing both precisions", [&] { exempt_slower_layers(choice, subject, readers, site); });
  if (given.empty())
    return site.log().warn("without samples, the accuracy of {} is not measured", options.precision);
  site.log().timed("measuring sensitivity",
                   [&] { exempt_sensitive_layers(choice, subject, readers, given, site); });
}

void report_8_bit_layers(const PrecisionChoice& choice, const Subject& subject, const Site& site) {
  if (choice.calibrations.empty()) return;
  const std::vector<bool> kept = choice.kept_from_8_bits();
  const auto narrow =
      std::ranges::count_if(choice.calibrations, [&](const auto& entry) { return !kept[entry.first]; });
  site.log().info("{} of {} convolutions and products run in {}", narrow, choice.calibrations.size(),
                  site.options.precision);
  for (const auto& [exemption, reason] : {std::pair(ir::Exemption::kSensitive, "to meet the tolerance"),
                                          {ir::Exemption::kSlower, "since 8 bits are no faster"}}) {
    ir::Sources layers;
    for (const auto& [layer, calibration] : choice.calibrations) {
      if (calibration.exemption == exemption) layers.push_back(layer);
    }
    if (!layers.empty())
      site.log().info("{} stay in {}, {}: {}", layers.size(), choice.precision, reason,
                      some_of(layers, subject.model.graph));
  }
}

}  // namespace tenon::builder
