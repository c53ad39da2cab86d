#pragma once

#include "backends/cpu/routine.h"

namespace tenon::backends::cpu {

// kRecurrence and kPackedRecurrence are SIMD, and need fp32.
std::unique_ptr<Routine> prepare_recurrence(const ir::Task& task, Method method,
                                            const ir::Bindings& bindings);

Bytes pack_recurrent_weights(const ir::Task& task, const ir::Tensor& weights);

// About how long one core takes.
double recurrence_seconds(const ir::Task& task, Method method, const ir::Bindings& bindings);

}  // namespace tenon::backends::cpu
