#pragma once

#include <optional>

#include "ir/flow.h"

namespace tenon::builder {

// Whether a straight-line graph can run at these sizes: its guards hold, and its nodes stay in bounds.
bool can_run_at(const ir::Graph& graph, const ir::Bindings& bindings);

// How many of the graph's different sizes are zero. Steps with such a size are neither tuned nor checked.
int count_empty_sizes(const ir::Graph& graph, const ir::Bindings& bindings);

// Small values for the `free` symbols at which the graph can run, with as few empty sizes as it finds.
std::optional<ir::Bindings> search_sizes(const ir::Graph& graph, ir::Bindings bindings,
                                         const ir::Symbols& free);

// Whether no dynamic tensor is huge.
bool is_modest_at(const ir::Graph& graph, const ir::Bindings& bindings);

// Positive values near `bindings` for which the guards hold, such as a total that is the sum of two others.
std::optional<ir::Bindings> mend_sizes(const std::vector<ir::Guard>& guards, ir::Bindings bindings,
                                       const ir::Symbols& free);

}  // namespace tenon::builder
