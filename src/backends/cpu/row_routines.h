#pragma once

// Cumulate, Sort, Scatter and Suppress.

#include "backends/cpu/routine.h"

namespace tenon::backends::cpu {

std::unique_ptr<Routine> prepare_row_routine(const ir::Task& task, const ir::Bindings& bindings);

// About how long one core takes.
double row_routine_seconds(const ir::Task& task, const ir::Bindings& bindings);

}  // namespace tenon::backends::cpu
