#pragma once

#include "backends/cuda/kernel_writer.h"

namespace tenon::backends::cuda {

// Declares the task's region as `struct Epilogue`, for runs of `lanes` columns. kernels/warp_tile.cuh
// describes its members.
void declare_epilogue(KernelWriter& kernel, int lanes);

}  // namespace tenon::backends::cuda
