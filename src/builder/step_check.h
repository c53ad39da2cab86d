#pragma once

// Tells a fault in one step from rounding, by running the nodes that it stands for in the interpreter, on the
// step's own inputs.

#include <optional>
#include <span>
#include <string>

#include "backends/backend.h"
#include "base/thread_pool.h"
#include "lowering/lowering.h"

namespace tenon::builder {

// Whether a difference is no more than the task's own rounding usually gives.
bool is_within_rounding(const backends::Difference& difference, const ir::Task& task);

// The dense form of a view on the device.
ir::Tensor download(backends::Stream& stream, backends::Address address, const ir::View& view,
                    const ir::Bindings& bindings);

struct StepVerdict {
  std::optional<std::string> fault;
  bool overflows = false;  // The step is right, but its result does not fit the type that it is stored in.
};

// Checks a call that has run, and whose inputs are still in place.
StepVerdict check_step(const ir::Graph& graph, const lowering::Job& job, const backends::Call& call,
                       const ir::Bindings& bindings, backends::Stream& stream, ThreadPool& pool);

}  // namespace tenon::builder
