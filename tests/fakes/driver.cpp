// A driver whose GPUs have memory, accept any work, and compute nothing.

#include <cuda.h>

#include <cstdlib>
#include <cstring>

#include "settings.h"

namespace {

// With the setting "faults", the stem's kernel loses the device. The fake NVRTC's cubins are their sources.
bool is_lost = false;

template <class Handle>
CUresult make(Handle* handle) {
  static int object = 0;
  *handle = reinterpret_cast<Handle>(&object);
  return CUDA_SUCCESS;
}

template <class Value, class Given>
CUresult give(Value* to, Given value) {
  *to = value;
  return CUDA_SUCCESS;
}

void* memory_at(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

CUresult copy(void* to, const void* from, size_t bytes) {
  std::memmove(to, from, bytes);
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuInit(unsigned) { return static_cast<CUresult>(number("start_result")); }
CUresult cuDriverGetVersion(int* version) { return give(version, number("version")); }
CUresult cuGetErrorString(CUresult, const char** text) { return give(text, "the fake's failure"); }
CUresult cuDeviceGetCount(int* count) { return give(count, numbers("cards").size()); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return give(device, ordinal); }
CUresult cuDeviceGetName(char* name, int, CUdevice) { return copy(name, "Fake GPU", sizeof "Fake GPU"); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return give(bytes, size_t{16} << 30); }

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return give(value, numbers("cards").at(device) / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return give(value, numbers("cards").at(device) % 10);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return give(value, 99 << 10);
    case CU_DEVICE_ATTRIBUTE_INTEGRATED: return give(value, 0);
    default: return give(value, 64);
  }
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return give(address, reinterpret_cast<CUdeviceptr>(std::aligned_alloc(256, (bytes + 255) / 256 * 256)));
}
CUresult cuMemFree(CUdeviceptr address) {
  std::free(memory_at(address));
  return CUDA_SUCCESS;
}
CUresult cuPointerGetAttribute(void* ordinal, CUpointer_attribute, CUdeviceptr) {
  return give(static_cast<int*>(ordinal), 0);
}
CUresult cuMemGetInfo(size_t* free, size_t* total) { return give(free, *total = size_t{16} << 30); }
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream) {
  return copy(memory_at(to), from, bytes);
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream) {
  return copy(to, memory_at(from), bytes);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream) {
  return copy(memory_at(to), memory_at(from), bytes);
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream) {
  std::memset(memory_at(to), value, bytes);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) { return make(context); }
CUresult cuModuleLoadData(CUmodule* module, const void* cubin) {
  is_lost |= number("faults") != 0 && std::strstr(static_cast<const char*>(cubin), "stem.cuh") != nullptr;
  return make(module);
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char*) { return make(function); }
CUresult cuStreamCreate(CUstream* stream, unsigned) { return make(stream); }
CUresult cuEventCreate(CUevent* event, unsigned) { return make(event); }
CUresult cuGraphCreate(CUgraph* graph, unsigned) { return make(graph); }
CUresult cuGraphInstantiateWithFlags(CUgraphExec* replay, CUgraph, unsigned long long) {
  return make(replay);
}
CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) {
  return give(status, CU_STREAM_CAPTURE_STATUS_NONE);
}
CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph, const CUgraphNode*, size_t,
                              const CUDA_KERNEL_NODE_PARAMS*) {
  return make(node);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext*) { return CUDA_SUCCESS; }
CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) { return CUDA_SUCCESS; }
CUresult cuLaunchKernelEx(const CUlaunchConfig*, CUfunction, void**, void**) { return CUDA_SUCCESS; }
CUresult cuStreamSynchronize(CUstream) { return is_lost ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS; }
CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned) { return CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent, CUstream) { return CUDA_SUCCESS; }
CUresult cuGraphLaunch(CUgraphExec, CUstream) { return CUDA_SUCCESS; }
CUresult cuGraphExecKernelNodeSetParams(CUgraphExec, CUgraphNode, const CUDA_KERNEL_NODE_PARAMS*) {
  return CUDA_SUCCESS;
}
CUresult cuGraphAddDependencies_v2(CUgraph, const CUgraphNode*, const CUgraphNode*, const CUgraphEdgeData*,
                                   size_t) {
  return CUDA_SUCCESS;
}
