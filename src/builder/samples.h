#pragma once

#include <vector>

#include "ir/tensor.h"
#include "runtime/plan.h"

namespace tenon::builder {

// Seeded values: floats are uniform in [low, high), and integers and bools are 0 or 1.
ir::Tensor random_tensor(DType dtype, const ir::Extents& shape, uint32_t seed, float low, float high);

// Inputs that are valid for any use: floats in [0, 1), and integers that serve as masks. An integer input
// that may end up as an index is all zeros, which is in range of any axis.
std::vector<ir::Tensor> sample_inputs(const runtime::Plan& plan, const ir::Bindings& bindings);

}  // namespace tenon::builder
