#pragma once

// Takes the place of backends/cuda/cuda.h in a build that has no CUDA back end.

#include <filesystem>

#include "backends/backend.h"
#include "base/error.h"
#include "base/log.h"

namespace tenon::backends::cuda {

inline std::shared_ptr<Device> open_device(int /*ordinal*/) {
  throw unavailable("this build of Tenon has no CUDA back end");
}

inline std::unique_ptr<Compiler> create_compiler(const Device& /*device*/,
                                                 const std::filesystem::path& /*cache_dir*/,
                                                 const Log& /*log*/) {
  throw unavailable("this build of Tenon has no CUDA back end");
}

}  // namespace tenon::backends::cuda
