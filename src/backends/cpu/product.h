#pragma once

// MatMul, and Conv of any kind, as a product of windows of the input with packed weights.

#include "backends/cpu/routine.h"

namespace tenon::backends::cpu {

std::unique_ptr<Routine> prepare_product(const ir::Task& task, bool weights_are_packed,
                                         const ir::Bindings& bindings);

Bytes pack_weights(const ir::Task& task, const ir::Tensor& weights);

// About how long one core takes.
double product_seconds(const ir::Task& task, bool weights_are_packed, const ir::Bindings& bindings);

}  // namespace tenon::backends::cpu
