#pragma once

#include "builder/compilation.h"
#include "builder/samples.h"
#include "quantization/readers.h"

namespace tenon::builder {

// No code stands for NaN. `graph` names the inputs.
void require_numbers(const Sample& sample, const ir::Graph& graph);

// The subject, with these values of its simplified graph as further outputs.
Subject with_outputs(const Subject& subject, std::span<const ir::Value> values);

// Finds the scales of each of `readers`, from the options' cache or else from all their samples. `first` are
// those that have been read already. No other is kept once it has been seen.
ir::Calibrations calibrate(const Subject& subject, std::span<const quantization::Readers> readers,
                           std::span<const Sample> first, const Site& site);

}  // namespace tenon::builder
