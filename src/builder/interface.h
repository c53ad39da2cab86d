#pragma once

#include <vector>

#include "base/log.h"
#include "ir/graph.h"
#include "runtime/plan.h"

namespace tenon::builder {

// A model as its user will call it: with the sizes that the options fix, and their input and output types.
struct Configured {
  ir::Graph graph;
  std::vector<runtime::Symbol> symbols;

  ir::Bindings typical() const;
  ir::Bindings largest() const;  // Where there is no maximum, the typical size.

  // The typical shape, and for a dynamic model others at which to verify it.
  std::vector<ir::Bindings> shapes_to_check() const;
};

Configured configure(const ir::Graph& imported, const BuildOptions& options, const Log& log);

}  // namespace tenon::builder
