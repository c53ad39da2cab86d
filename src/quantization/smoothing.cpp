#include "quantization/smoothing.h"

#include <cmath>

namespace tenon::quantization {
namespace {

// The factors come from a few samples, in which a channel may happen to be quiet.
constexpr float kWidestSpread = 32;
// For the same reason, they must promise to remove this share of the squared error.
constexpr double kLeastGain = 0.5;

// Twelve times the variance that rounding both sides adds to a result, summed over all filters.
double rounding_noise(const Readers& readers, std::span<const Moments> channels,
                      const std::vector<float>& factors) {
  double lowest = 0, highest = 0;
  std::vector<double> powers;
  for (size_t channel = 0; channel < channels.size(); ++channel) {
    const double factor = factors[channel];
    lowest = std::min(lowest, channels[channel].lowest / factor);
    highest = std::max(highest, channels[channel].highest / factor);
    powers.push_back(channels[channel].mean_square() / (factor * factor));
  }
  const double input_step = (highest - lowest) / 255;

  double noise = 0;
  for (const Product& product : readers.products) {
    const std::span<const float> weights = product.weights.elements<float>();
    std::vector<double> largest(product.layout.filters()), input_power(product.layout.filters());
    double weight_power = 0;
    product.layout.for_each([&](int64_t position, int64_t filter, int64_t channel) {
      const double weight = double{weights[position]} * factors[channel];
      largest[filter] = std::max(largest[filter], std::abs(weight));
      input_power[filter] += powers[channel];
      weight_power += weight * weight;
    });
    noise += input_step * input_step * weight_power;
    for (size_t filter = 0; filter < largest.size(); ++filter)
      noise += std::pow(largest[filter] / 127, 2) * input_power[filter];
  }
  return noise;
}

// As shares of the largest, and none too small. Empty if all are zero.
std::vector<float> bounded_shares(std::vector<float> sizes) {
  const float largest = std::ranges::max(sizes);
  if (largest == 0) return {};
  for (float& size : sizes) size = std::max(size / largest, 1 / kWidestSpread);
  return sizes;
}

std::vector<float> largest_weights(const Readers& readers) {
  std::vector<float> largest(readers.channels());
  for (const Product& product : readers.products) {
    const std::span<const float> weights = product.weights.elements<float>();
    product.layout.for_each([&](int64_t position, int64_t /*filter*/, int64_t channel) {
      largest[channel] = std::max(largest[channel], std::abs(weights[position]));
    });
  }
  return largest;
}

}  // namespace

std::vector<float> choose_smoothing(const Readers& readers, std::span<const Moments> channels,
                                    const std::vector<float>& peaks) {
  const std::vector<float> inputs = bounded_shares(peaks), weights = bounded_shares(largest_weights(readers));
  if (inputs.empty() || weights.empty()) return {};

  std::vector<float> best, factors(channels.size(), 1);
  double least_noise = (1 - kLeastGain) * rounding_noise(readers, channels, factors);
  // SmoothQuant's strengths. At 1 each channel has a scale of its own, which costs a depthwise layer nothing.
  for (const float strength : {0.5F, 0.75F, 1.0F}) {
    for (size_t channel = 0; channel < factors.size(); ++channel)
      factors[channel] = std::pow(inputs[channel], strength) / std::pow(weights[channel], 1 - strength);
    const double noise = rounding_noise(readers, channels, factors);
    if (noise >= least_noise) continue;
    least_noise = noise;
    best = factors;
  }
  return best;
}

bool lessens_noise(const std::vector<float>& factors, const Readers& readers,
                   std::span<const Moments> channels) {
  return rounding_noise(readers, channels, factors) <
         rounding_noise(readers, channels, std::vector<float>(factors.size(), 1));
}

}  // namespace tenon::quantization
