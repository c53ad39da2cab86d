#pragma once

// Quantize and Dequantize as plain arithmetic in a region's body, so that no back end knows the compact
// types. `arguments` and the results are positions in the body, to which these append.

#include <span>

#include "ir/region.h"

namespace tenon::lowering {

// `real` is the type of the operand and the scale.
int append_quantize(ir::Region& region, const ir::Quantize& op, DType real, std::span<const int> arguments);

// `quantized` is the type of the operand and the zero point.
int append_dequantize(ir::Region& region, DType quantized, std::span<const int> arguments);

}  // namespace tenon::lowering
