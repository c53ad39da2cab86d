#pragma once

// NVIDIA's run-time compiler, opened when first needed. It needs no GPU. Each function throws kUnavailable if
// it is not installed.

#include <filesystem>
#include <string>
#include <vector>

#include "backends/cuda/card.h"
#include "base/bytes.h"

namespace tenon::backends::cuda {

// Such as "NVRTC 13.0".
std::string nvrtc_version();

std::filesystem::path nvrtc_path();

// 13000 for NVRTC 13.0.
int nvrtc_cuda_version();

// Of the cards that it compiles for, in ascending order.
std::vector<int> nvrtc_capabilities();

// Throws kUnavailable unless this machine's driver can load what NVRTC compiles.
void require_nvrtc_for_driver();

// Throws kUnavailable unless NVRTC can compile for the card.
void require_nvrtc_for(const Card& card);

// The source may include the kernel templates, and nothing else. Safe on any thread.
Bytes compile_to_cubin(const std::string& source, const std::string& architecture);
inline Bytes compile_to_cubin(const std::string& source, const Card& card) {
  return compile_to_cubin(source, card.architecture());
}

// The source, followed by the kernel templates that it includes, directly or not.
std::string with_included_templates(const std::string& source);

}  // namespace tenon::backends::cuda
