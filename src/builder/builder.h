#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "backends/backend.h"
#include "base/log.h"
#include "ir/graph.h"
#include "runtime/program.h"
#include "tenon/description.h"

namespace tenon::builder {

// What a build runs on.
struct Workshop {
  std::shared_ptr<backends::Device> device;
  const backends::Compiler& compiler;
  const Log& log;
  std::filesystem::path cache_dir;
  int threads = 0;
};

struct Built {
  std::shared_ptr<const runtime::Program> program;
  std::vector<CheckInfo> checks;
};

// The whole way from an imported graph to a verified program. It checks the options against the graph.
Built build(const ir::Graph& imported, const BuildOptions& options, const Workshop& workshop);

}  // namespace tenon::builder
