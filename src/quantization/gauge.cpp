#include "quantization/gauge.h"

#include <cmath>

#include "quantization/rewrite.h"
#include "quantization/smoothing.h"

namespace tenon::quantization {
namespace {

constexpr int kSignedSteps = 127, kUnsignedSteps = 255;
// A zero point costs an addition, so it must shrink the step to this share of a symmetric one.
constexpr float kWorthAZeroPoint = 0.8F;

}  // namespace

Gauge::Gauge(const Readers& readers, Precision precision)
    : readers_(readers), is_fp8_(precision == Precision::kFp8), channels_(readers.channels()) {}

void Gauge::preview(const ir::Tensor& values) {
  std::vector<float> peaks(channels_.size());
  for_each_by_channel(values, readers_.channel_axis, [&](int64_t channel, float value) {
    channels_[channel].add(value);
    peaks[channel] = std::max(peaks[channel], std::abs(value));
  });
  peaks_.resize(peaks.size());
  for (size_t channel = 0; channel < peaks.size(); ++channel) peaks_[channel].add(peaks[channel]);
}

// Fitted to its very largest value, every channel would end just at the range, and new inputs would be
// clipped in many. Fitted to its usual peak, only the most erratic one does.
void Gauge::end_preview() {
  std::vector<float> usual;
  for (const Moments& peak : peaks_) usual.push_back(static_cast<float>(std::sqrt(peak.mean_square())));
  if (!usual.empty() && is_finite()) factors_ = choose_smoothing(readers_, channels_, usual);
  std::ranges::fill(channels_, Moments());
}

void Gauge::watch(const ir::Tensor& values) {
  for_each_by_channel(values, readers_.channel_axis, [&](int64_t channel, float value) {
    channels_[channel].add(value);
    if (value == 0) return;
    plain_.add(value);
    if (!factors_.empty()) smoothed_.add(value / factors_[channel]);
  });
}

void Gauge::end_watch() {
  if (!factors_.empty() && !lessens_noise(factors_, readers_, channels_)) factors_.clear();
}

bool Gauge::is_finite() const {
  return std::ranges::all_of(channels_, [](const Moments& channel) { return std::isfinite(channel.sum); });
}

// Kernels pad with the code 0, so the input of a padded convolution gets no other zero point.
ir::InputScales Gauge::integer_scales(Calibration method) const {
  float below = 0, above = 0;
  for (size_t channel = 0; channel < channels_.size(); ++channel) {
    const float factor = factors_.empty() ? 1 : factors_[channel];
    below = std::max(below, -channels_[channel].lowest / factor);
    above = std::max(above, channels_[channel].highest / factor);
  }
  const float largest = std::max(below, above);
  const bool is_unsigned = below == 0 || (!readers_.pads() && below + above < kWorthAZeroPoint * 2 * largest);
  const int steps = is_unsigned && largest > 0
                        ? static_cast<int>(kUnsignedSteps * (largest / (below + above)))
                        : kSignedSteps;
  const float threshold = (factors_.empty() ? plain_ : smoothed_).threshold(method, largest, steps);
  below = std::min(below, threshold);
  above = std::min(above, threshold);

  const float step =
      is_unsigned ? step_for(below + above, kUnsignedSteps) : step_for(threshold, kSignedSteps);
  ir::InputScales scales{is_unsigned ? DType::kUint8 : DType::kInt8,
                         is_unsigned ? std::lround(below / step) : 0,
                         factors_.empty() ? std::vector{1.0F} : factors_};
  for (float& factor : scales.steps) factor *= step;
  return scales;
}

ir::LayerCalibration Gauge::calibration(Calibration method) const {
  const float largest = std::ranges::max(channels_, {}, &Moments::largest).largest();
  // The error of a float is relative, so clipping would gain it nothing.
  if (is_fp8_) return calibration(largest);
  ir::LayerCalibration result = calibration(plain_.threshold(method, largest, kSignedSteps));
  result.scales = integer_scales(method);
  return result;
}

ir::LayerCalibration Gauge::calibration(float range) const {
  const DType codes = is_fp8_ ? DType::kFp8E4M3Fn : DType::kInt8;
  ir::LayerCalibration result{{codes, 0, {step_for(range, largest_code(codes))}}, range};
  if (channels_.front().count == 0) return result;
  for (const Moments& channel : channels_) result.means.push_back(static_cast<float>(channel.mean()));
  return result;
}

}  // namespace tenon::quantization
