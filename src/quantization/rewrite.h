#pragma once

#include <algorithm>

#include "base/thread_pool.h"
#include "ir/graph.h"

namespace tenon::quantization {

// Of int8 or E4M3.
constexpr float largest_code(DType type) { return type == DType::kInt8 ? 127 : 448; }

// Never so small that its reciprocal, or its product with another, would leave the range of FP32.
inline float step_for(float range, float steps) { return std::max(range / steps, 0x1p-50F); }

// The relative L2 error that these scales leave in an FP32 tensor, by rounding and by clipping.
double error_as_codes(const ir::Tensor& values, const ir::InputScales& scales, int channel_axis);

// Makes the products of these layers multiply codes. Weights get a scale for each filter, and a bias takes
// away the mean error that their rounding leaves. A product of several layers changes only if none is `kept`.
ir::Graph quantize_layers(const ir::Graph& graph, const ir::Calibrations& calibrations,
                          const std::vector<bool>& kept, ThreadPool& pool);

// The same, but each product is computed both ways. A new last input has a bool for each layer, which picks
// the 8 bits.
ir::Graph with_switches(const ir::Graph& graph, const ir::Calibrations& calibrations, ThreadPool& pool);

}  // namespace tenon::quantization
