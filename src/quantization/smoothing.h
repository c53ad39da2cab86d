#pragma once

#include "quantization/readers.h"
#include "quantization/statistics.h"

namespace tenon::quantization {

// A few large channels, as transformers have, leave the others few codes. Dividing each channel by a factor,
// and multiplying its weights by the same, moves some of that spread to the weights. This gives the factors
// with the least expected rounding error, or none if they would gain little. `peaks` are the channels' usual
// sizes.
std::vector<float> choose_smoothing(const Readers& readers, std::span<const Moments> channels,
                                    const std::vector<float>& peaks);

bool lessens_noise(const std::vector<float>& factors, const Readers& readers,
                   std::span<const Moments> channels);

}  // namespace tenon::quantization
