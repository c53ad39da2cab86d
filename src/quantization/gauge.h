#pragma once

#include "quantization/histogram.h"
#include "quantization/readers.h"
#include "quantization/statistics.h"

namespace tenon::quantization {

// Watches the values of one tensor, in constant memory, and then chooses its scales.
class Gauge {
 public:
  // `precision` is kInt8 or kFp8.
  Gauge(const Readers& readers, Precision precision);

  // Some samples may be shown beforehand, to choose the smoothing by. They count only if they are shown
  // again.
  void preview(const ir::Tensor& values);
  void end_preview();

  void watch(const ir::Tensor& values);
  // Drops a smoothing that the later samples have turned into a loss.
  void end_watch();
  // False once it has seen NaN or infinity.
  bool is_finite() const;

  ir::LayerCalibration calibration(Calibration method) const;
  // With a range from a cache. It needs no samples.
  ir::LayerCalibration calibration(float range) const;

 private:
  ir::InputScales integer_scales(Calibration method) const;

  const Readers& readers_;
  bool is_fp8_;
  std::vector<Moments> channels_;
  std::vector<Moments> peaks_;  // Of each channel's largest magnitude in a sample of the preview.
  std::vector<float> factors_;  // Empty without smoothing.
  Histogram plain_, smoothed_;
};

}  // namespace tenon::quantization
