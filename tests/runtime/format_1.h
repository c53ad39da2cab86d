#pragma once

// What tests/data/format_1.tenon holds. That file stands for those that users keep: it is never made
// again, and what is here follows it.

#include "ir/graph.h"
#include "tenon/options.h"

namespace tenon::runtime {

// Every op, enumerator, type and kind of formula that format 1 began with, over x: fp32[n, 2, 3, 3].
ir::Graph format_1_graph();

// Every option.
BuildOptions format_1_options();

}  // namespace tenon::runtime
