#pragma once

#include "base/thread_pool.h"
#include "builder/builder.h"

namespace tenon::builder {

// What every stage of one build shares.
struct Site {
  const BuildOptions& options;
  const Workshop& workshop;
  ThreadPool& pool;
  backends::Stream& stream;

  const Log& log() const { return workshop.log; }
  backends::Device& device() const { return *workshop.device; }
  bool is_on_host() const { return device().info().memory == Memory::kHost; }
};

}  // namespace tenon::builder
