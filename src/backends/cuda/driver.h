#pragma once

// The CUDA driver, opened when first needed, so that one binary runs with or without a GPU.

#include <cuda.h>

#include <memory>
#include <type_traits>

#include "base/system.h"

namespace tenon::backends::cuda {

[[noreturn]] void throw_driver_error(const char* function, CUresult result);

template <class Signature>
class DriverFunction;

template <class... Parameters>
class DriverFunction<CUresult(Parameters...)> {
 public:
  DriverFunction(const SharedLibrary& library, const char* name)
      : name_(name), address_(reinterpret_cast<CUresult (*)(Parameters...)>(library.find(name))) {}

  // Throws on failure.
  void operator()(Parameters... arguments) const {
    if (const CUresult result = attempt(arguments...); result != CUDA_SUCCESS)
      throw_driver_error(name_, result);
  }

  CUresult attempt(Parameters... arguments) const {
    return address_ == nullptr ? CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER : address_(arguments...);
  }

 private:
  const char* name_;
  CUresult (*address_)(Parameters...);
};

// cuda.h renames functions to their current versions, so the name is expanded before it is quoted.
#define TENON_QUOTED(name) #name
#define TENON_DRIVER_FUNCTION(name) \
  DriverFunction<decltype(::name)> name { library, TENON_QUOTED(name) }

// CUDA 12.3 brought the graph edges that let one kernel start while another runs.
inline constexpr int kOldestDriver = 12030;

// Only the system's loader picks the driver, since all libraries of a process must use the same one.
inline constexpr const char* kDriverFile = kOnWindows ? "nvcuda.dll" : "libcuda.so.1";

struct Driver {
  SharedLibrary library{kDriverFile};

  TENON_DRIVER_FUNCTION(cuInit);
  TENON_DRIVER_FUNCTION(cuDriverGetVersion);
  TENON_DRIVER_FUNCTION(cuGetErrorString);
  TENON_DRIVER_FUNCTION(cuDeviceGetCount);
  TENON_DRIVER_FUNCTION(cuDeviceGet);
  TENON_DRIVER_FUNCTION(cuDeviceGetName);
  TENON_DRIVER_FUNCTION(cuDeviceGetUuid);
  TENON_DRIVER_FUNCTION(cuDeviceGetAttribute);
  TENON_DRIVER_FUNCTION(cuDeviceTotalMem);
  TENON_DRIVER_FUNCTION(cuDevicePrimaryCtxRetain);
  TENON_DRIVER_FUNCTION(cuCtxPushCurrent);
  TENON_DRIVER_FUNCTION(cuCtxPopCurrent);

  TENON_DRIVER_FUNCTION(cuMemAlloc);
  TENON_DRIVER_FUNCTION(cuMemFree);
  TENON_DRIVER_FUNCTION(cuMemHostAlloc);
  TENON_DRIVER_FUNCTION(cuMemHostGetDevicePointer);
  TENON_DRIVER_FUNCTION(cuMemFreeHost);
  TENON_DRIVER_FUNCTION(cuMemGetInfo);
  TENON_DRIVER_FUNCTION(cuPointerGetAttribute);
  TENON_DRIVER_FUNCTION(cuMemcpyHtoDAsync);
  TENON_DRIVER_FUNCTION(cuMemcpyDtoHAsync);
  TENON_DRIVER_FUNCTION(cuMemcpyDtoDAsync);
  TENON_DRIVER_FUNCTION(cuMemsetD8Async);
  TENON_DRIVER_FUNCTION(cuTensorMapEncodeTiled);
  TENON_DRIVER_FUNCTION(cuTensorMapEncodeIm2col);

  TENON_DRIVER_FUNCTION(cuModuleLoadData);
  TENON_DRIVER_FUNCTION(cuModuleUnload);
  TENON_DRIVER_FUNCTION(cuModuleGetFunction);
  TENON_DRIVER_FUNCTION(cuFuncSetAttribute);
  TENON_DRIVER_FUNCTION(cuLaunchKernelEx);

  TENON_DRIVER_FUNCTION(cuStreamCreate);
  TENON_DRIVER_FUNCTION(cuStreamDestroy);
  TENON_DRIVER_FUNCTION(cuStreamSynchronize);
  TENON_DRIVER_FUNCTION(cuStreamWaitEvent);
  TENON_DRIVER_FUNCTION(cuStreamIsCapturing);
  TENON_DRIVER_FUNCTION(cuStreamBeginCapture);
  TENON_DRIVER_FUNCTION(cuStreamEndCapture);
  TENON_DRIVER_FUNCTION(cuStreamGetCaptureInfo_v3);
  TENON_DRIVER_FUNCTION(cuStreamUpdateCaptureDependencies_v2);
  TENON_DRIVER_FUNCTION(cuEventCreate);
  TENON_DRIVER_FUNCTION(cuEventDestroy);
  TENON_DRIVER_FUNCTION(cuEventRecord);
  TENON_DRIVER_FUNCTION(cuEventSynchronize);
  // The first version, since the one that cuda.h names needs a driver for CUDA 12.8.
  DriverFunction<CUresult(float*, CUevent, CUevent)> milliseconds_between{library, "cuEventElapsedTime"};

  TENON_DRIVER_FUNCTION(cuGraphCreate);
  TENON_DRIVER_FUNCTION(cuGraphDestroy);
  TENON_DRIVER_FUNCTION(cuGraphAddKernelNode);
  TENON_DRIVER_FUNCTION(cuGraphAddChildGraphNode);
  TENON_DRIVER_FUNCTION(cuGraphAddEventRecordNode);
  TENON_DRIVER_FUNCTION(cuGraphGetNodes);
  TENON_DRIVER_FUNCTION(cuGraphNodeGetType);
  TENON_DRIVER_FUNCTION(cuGraphAddDependencies_v2);
  TENON_DRIVER_FUNCTION(cuGraphInstantiateWithFlags);
  TENON_DRIVER_FUNCTION(cuGraphExecDestroy);
  TENON_DRIVER_FUNCTION(cuGraphExecKernelNodeSetParams);
  TENON_DRIVER_FUNCTION(cuGraphExecChildGraphNodeSetParams);
  TENON_DRIVER_FUNCTION(cuGraphLaunch);
};

#undef TENON_DRIVER_FUNCTION
#undef TENON_QUOTED

// Throws kUnavailable if the machine has no driver.
const Driver& driver();

// 12080 if the driver runs CUDA 12.8, and 0 if there is none.
int driver_version();

inline CUdeviceptr device_pointer(const std::byte* address) { return reinterpret_cast<CUdeviceptr>(address); }

// A driver object, released with its last copy.
template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

// Makes a context current on this thread, and then gives the caller theirs back.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  bool entered_;
};

// A failure to release the object is ignored: the device is lost already.
template <class Handle>
Owned<Handle> own(CUcontext context, Handle handle, const DriverFunction<CUresult(Handle)>& release) {
  return {handle, [context, release](Handle owned) {
            const ContextScope scope(context);
            release.attempt(owned);
          }};
}

}  // namespace tenon::backends::cuda
