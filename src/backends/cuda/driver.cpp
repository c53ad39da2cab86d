#include "backends/cuda/driver.h"

#include "base/error.h"

namespace tenon::backends::cuda {
namespace {

// Whether the fault lies in what Tenon launched or asked for, and not in the machine.
bool is_own_fault(CUresult result) {
  switch (result) {
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_INVALID_PTX:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
    case CUDA_ERROR_LAUNCH_FAILED: return true;
    default: return false;
  }
}

}  // namespace

void throw_driver_error(const char* function, CUresult result) {
  const char* reason = nullptr;
  driver().cuGetErrorString.attempt(result, &reason);
  // A stub cannot describe an error either.
  if (result == CUDA_ERROR_STUB_LIBRARY) reason = "the driver that was loaded is a stub; see `tenon doctor`";
  throw Error(is_own_fault(result) ? ErrorKind::kCheckFailed : ErrorKind::kUnavailable,
              fmt::format("{} (CUDA error {} in {})", reason == nullptr ? "unknown failure" : reason,
                          static_cast<int>(result), function));
}

const Driver& driver() {
  // Never destroyed, since other static objects may hold device memory.
  static const Driver* const opened =
      with_context("the NVIDIA driver is not installed", [] { return new Driver; });
  return *opened;
}

int driver_version() {
  try {
    int version = 0;
    driver().cuDriverGetVersion(&version);
    return version;
  } catch (const Error&) {
    return 0;
  }
}

// If the context cannot be entered, the next call to the driver says why.
ContextScope::ContextScope(CUcontext context)
    : entered_(driver().cuCtxPushCurrent.attempt(context) == CUDA_SUCCESS) {}

ContextScope::~ContextScope() {
  CUcontext left = nullptr;
  if (entered_) driver().cuCtxPopCurrent.attempt(&left);
}

}  // namespace tenon::backends::cuda
