#pragma once

#include <span>

namespace tenon::backends::cuda {

// A file of kernels/, embedded in the library.
struct KernelTemplate {
  const char* name;
  const char* text;
};

std::span<const KernelTemplate> kernel_templates();

}  // namespace tenon::backends::cuda
