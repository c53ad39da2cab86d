// NVRTC, cuBLASLt or cuDNN, by the name that a copy is given. The cubin of a source is that source.

#include <nvrtc.h>

#include <algorithm>
#include <cstring>

#include "settings.h"

namespace {

const std::string& source_of(nvrtcProgram program) { return *reinterpret_cast<std::string*>(program); }

}  // namespace

nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = number("version") / 1000;
  *minor = number("version") % 1000 / 10;
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = static_cast<int>(numbers("cards").size());
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetSupportedArchs(int* cards) {
  std::ranges::copy(numbers("cards"), cards);
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcCompileProgram(nvrtcProgram, int, const char* const*) {
  return number("lacks_builtins") == 0 ? NVRTC_SUCCESS : NVRTC_ERROR_BUILTIN_OPERATION_FAILURE;
}
nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int,
                               const char* const*, const char* const*) {
  *program = reinterpret_cast<nvrtcProgram>(new std::string(source));
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete &source_of(*program);
  return NVRTC_SUCCESS;
}
const char* nvrtcGetErrorString(nvrtcResult) { return "failed to open libnvrtc-builtins"; }
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram, size_t* size) {
  *size = 1;
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram, char*) { return NVRTC_SUCCESS; }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  *size = source_of(program).size() + 1;
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  std::strcpy(cubin, source_of(program).c_str());
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) { return nvrtcGetCUBINSize(program, size); }
nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* ptx) { return nvrtcGetCUBIN(program, ptx); }

extern "C" {
size_t cublasLtGetVersion() { return number("version"); }
size_t cublasLtGetCudartVersion() { return number("cuda"); }
size_t cudnnGetVersion() { return number("version"); }
size_t cudnnGetCudartVersion() { return number("cuda"); }
}
