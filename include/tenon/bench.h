#pragma once

#include <vector>

#include "tenon/engine.h"

namespace tenon {

struct BenchOptions {
  Shapes shapes;  ///< An input that is left out has the shape that the engine was tuned for.
  double warmup_seconds = 0.2;
  double seconds = 1;
  bool profile = false;
};

/// Times are in milliseconds, on seeded random inputs.
struct BenchResult {
  std::vector<double> compute_ms;  ///< Of each run, with inputs and outputs on the device. Sorted.
  double upload_ms = 0;            ///< Median, for all inputs.
  double download_ms = 0;          ///< Median, for all outputs.
  std::vector<double> step_ms;     ///< With `profile`: each of Description::steps, timed by itself.

  double percentile_ms(double percent) const {
    return compute_ms.at(static_cast<size_t>(percent / 100 * static_cast<double>(compute_ms.size() - 1)));
  }
};

TENON_API BenchResult bench(const Engine& engine, const BenchOptions& options = {});

}  // namespace tenon
