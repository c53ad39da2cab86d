#include "backends/cuda/probes.h"

#include <array>

#include "backends/cuda/driver.h"
#include "backends/cuda/nvidia_library.h"
#include "backends/cuda/nvrtc.h"

namespace tenon::backends::cuda {
namespace {

ProbedCard probe_card(const Driver& copy, int ordinal) {
  const auto require = [ordinal](CUresult result) {
    if (result != CUDA_SUCCESS)
      throw unavailable("it cannot describe GPU {} (CUDA error {})", ordinal, static_cast<int>(result));
  };
  CUdevice device = 0;
  std::array<char, 256> name{};
  int major = 0;
  int minor = 0;
  size_t bytes = 0;
  require(copy.cuDeviceGet.attempt(&device, ordinal));
  require(copy.cuDeviceGetName.attempt(name.data(), name.size() - 1, device));
  require(copy.cuDeviceGetAttribute.attempt(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
  require(copy.cuDeviceGetAttribute.attempt(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device));
  require(copy.cuDeviceTotalMem.attempt(&bytes, device));
  return {name.data(), 10 * major + minor, static_cast<int64_t>(bytes)};
}

int ask_number(const SharedLibrary& library, const char* function) {
  size_t (*const ask)() = Symbol(library, function);
  return static_cast<int>(ask());
}

// Before their versions 9 and 11, cuDNN and cuBLASLt gave the minor number one digit.
void set_version(Probe& probe, int number) {
  const int major_unit = number < 10000 ? 1000 : 10000;
  probe.number = number;
  probe.version = fmt::format("{}.{}.{}", number / major_unit, number % major_unit / 100, number % 100);
}

}  // namespace

std::string cuda_version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

void probe_driver(const SharedLibrary& library, Probe& probe) {
  if (library.find("cuInit") == nullptr) throw unavailable("it is no driver: it has no function cuInit");
  const Driver copy{library};
  if (copy.cuDriverGetVersion.attempt(&probe.cuda_version) == CUDA_SUCCESS) {
    probe.number = probe.cuda_version;
    probe.version = "CUDA " + cuda_version_text(probe.cuda_version);
    // Only the file's own name has the release, as in libcuda.so.580.65.06.
    const std::string file = library.path_of("cuInit").filename().string();
    if (matches_pattern("libcuda.so.???.*", file))
      probe.version += ", release " + file.substr(file.find("so.") + 3);
  }
  const CUresult started = copy.cuInit.attempt(0);
  probe.start_result = started;
  if (started == CUDA_ERROR_STUB_LIBRARY)
    throw unavailable("it is a stub, which serves only to link programs");
  if (started != CUDA_SUCCESS) {
    const char* reason = nullptr;
    copy.cuGetErrorString.attempt(started, &reason);
    throw unavailable("{} (CUDA error {})", reason == nullptr ? "it cannot start" : reason,
                      probe.start_result);
  }
  int count = 0;
  copy.cuDeviceGetCount.attempt(&count);
  for (int ordinal = 0; ordinal < count; ++ordinal) probe.cards.push_back(probe_card(copy, ordinal));
}

void probe_cublaslt(const SharedLibrary& library, Probe& probe) {
  set_version(probe, ask_number(library, "cublasLtGetVersion"));
  probe.cuda_version = ask_number(library, "cublasLtGetCudartVersion");
}

void probe_cudnn(const SharedLibrary& library, Probe& probe) {
  set_version(probe, ask_number(library, "cudnnGetVersion"));
  probe.cuda_version = ask_number(library, "cudnnGetCudartVersion");
}

void probe_nvrtc(Probe& probe) {
  probe.number = probe.cuda_version = nvrtc_cuda_version();
  probe.version = cuda_version_text(probe.cuda_version);
  probe.capabilities = nvrtc_capabilities();
  // It looks for its built-ins only now.
  compile_kernel("__global__ void nothing() {}", fmt::format("sm_{}", probe.capabilities.at(0)));
}

}  // namespace tenon::backends::cuda
