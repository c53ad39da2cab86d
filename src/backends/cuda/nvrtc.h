#pragma once

// NVIDIA's run-time compiler, opened when first needed. It needs no GPU. Each function throws kUnavailable if
// it is not installed.

#include <filesystem>
#include <string>
#include <vector>

#include "backends/cuda/card.h"
#include "base/fields.h"

namespace tenon::backends::cuda {

// Such as "NVRTC 13.0".
std::string nvrtc_version();

std::filesystem::path nvrtc_path();

// 13000 for NVRTC 13.0.
int nvrtc_cuda_version();

// Of the cards that it compiles for, in ascending order.
std::vector<int> nvrtc_capabilities();

// Throws kUnavailable unless this machine's driver can load what NVRTC compiles for the card.
void require_nvrtc_for_driver(const Card& card);

// Throws kUnavailable unless NVRTC can compile for the card.
void require_nvrtc_for(const Card& card);

struct NvrtcOutput {
  std::string code;  // A cubin for "sm_86", or PTX for "compute_86".
  bool spills = false;
  TENON_FIELDS(code, spills)
};

// The source may include the kernel templates, and nothing else. Safe on any thread.
NvrtcOutput compile_kernel(const std::string& source, const std::string& architecture);
inline NvrtcOutput compile_kernel(const std::string& source, const Card& card) {
  return compile_kernel(source, card.architecture());
}

// The source, followed by the kernel templates that it includes, directly or not.
std::string with_included_templates(const std::string& source);

}  // namespace tenon::backends::cuda
