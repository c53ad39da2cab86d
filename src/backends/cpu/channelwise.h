#pragma once

// Anchors in which each channel of the result reads only that channel of the input: depthwise Conv, and Pool.

#include "backends/cpu/routine.h"

namespace tenon::backends::cpu {

bool is_channelwise(const ir::Task& task);

std::unique_ptr<Routine> prepare_channelwise(const ir::Task& task, const ir::Bindings& bindings);

// About how long one core takes.
double channelwise_seconds(const ir::Task& task, const ir::Bindings& bindings);

}  // namespace tenon::backends::cpu
