#pragma once

// NVRTC holds a global lock for a part of each compile, so threads soon only wait for each other. Processes
// don't. These are copies of the `tenon` command, which is installed beside the library.

#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "backends/cuda/nvrtc.h"
#include "base/log.h"
#include "base/system_process.h"

namespace tenon::backends::cuda {

// Compiles for any number of threads at once. It starts a process only when it has no other room, and does
// without them, more slowly, if they fail.
class NvrtcPool {
 public:
  NvrtcPool(std::string architecture, const Log& log) : architecture_(std::move(architecture)), log_(log) {}
  ~NvrtcPool();

  // As compile_kernel.
  NvrtcOutput compile(const std::string& source);

 private:
  // The archive of the output, or empty unless a process has compiled it.
  std::string compile_elsewhere(const std::string& source);

  std::string architecture_;
  const Log& log_;
  std::mutex mutex_;
  int compiling_here_ = 0;
  bool has_processes_ = true;
  std::vector<std::unique_ptr<ChildProcess>> idle_;
};

// The side of such a process.
inline constexpr std::string_view kCompilingJob = "compiling";
void serve_compiles();

}  // namespace tenon::backends::cuda
