#pragma once

#include "backends/cuda/device.h"

namespace tenon::backends::cuda {

// Compares arrays on the GPU, which spares the tuner a download for each candidate. It needs NVRTC.
class Comparer {
 public:
  explicit Comparer(Gpu& gpu);

  Difference compare(Stream& stream, DType dtype, Address expected, Address actual, int64_t count);

 private:
  Gpu& gpu_;
  Buffer parts_;  // A Difference for each block.
  std::map<DType, std::unique_ptr<Executable>> kernels_;
};

}  // namespace tenon::backends::cuda
