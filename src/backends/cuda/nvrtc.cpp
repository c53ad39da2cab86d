#include "backends/cuda/nvrtc.h"

#include <nvrtc.h>

#include <algorithm>
#include <vector>

#include "backends/cuda/driver.h"
#include "backends/cuda/kernel_templates.h"
#include "backends/cuda/nvidia_library.h"
#include "base/error.h"
#include "base/system.h"

namespace tenon::backends::cuda {
namespace {

namespace fs = std::filesystem;

// NVRTC opens its built-ins by bare name. In NVIDIA's wheels, that works only if they are loaded already.
SharedLibrary open_with_builtins() {
  // A compile server is told which one to use, and does without the driver.
  const bool is_chosen = environment_variable("TENON_NVRTC").has_value();
  SharedLibrary library = open_nvidia_library(LibraryName::nvrtc(is_chosen ? 0 : driver_version()));
  const decltype(&nvrtcVersion) get_version = Symbol(library, "nvrtcVersion");
  int major = 0;
  int minor = 0;
  get_version(&major, &minor);
  const char* const file = kOnWindows ? "nvrtc-builtins64_{}{}.dll" : "libnvrtc-builtins.so.{}.{}";
  const fs::path builtins =
      library.path_of("nvrtcVersion").replace_filename(fmt::format(fmt::runtime(file), major, minor));
  if (fs::exists(builtins)) const SharedLibrary stays_loaded(builtins.string());
  return library;
}

#define TENON_NVRTC_FUNCTION(name) decltype(&::name) name = Symbol(library, #name)

struct Nvrtc {
  SharedLibrary library = open_with_builtins();

  TENON_NVRTC_FUNCTION(nvrtcVersion);
  TENON_NVRTC_FUNCTION(nvrtcGetErrorString);
  TENON_NVRTC_FUNCTION(nvrtcGetNumSupportedArchs);
  TENON_NVRTC_FUNCTION(nvrtcGetSupportedArchs);
  TENON_NVRTC_FUNCTION(nvrtcCreateProgram);
  TENON_NVRTC_FUNCTION(nvrtcDestroyProgram);
  TENON_NVRTC_FUNCTION(nvrtcCompileProgram);
  TENON_NVRTC_FUNCTION(nvrtcGetProgramLogSize);
  TENON_NVRTC_FUNCTION(nvrtcGetProgramLog);
  TENON_NVRTC_FUNCTION(nvrtcGetCUBINSize);
  TENON_NVRTC_FUNCTION(nvrtcGetCUBIN);
  TENON_NVRTC_FUNCTION(nvrtcGetPTXSize);
  TENON_NVRTC_FUNCTION(nvrtcGetPTX);
};

#undef TENON_NVRTC_FUNCTION

const Nvrtc& nvrtc() {
  // Never destroyed, since NVRTC has exit handlers of its own.
  static const Nvrtc* const opened = with_context("building for a GPU needs NVRTC", [] { return new Nvrtc; });
  return *opened;
}

void check(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) throw unavailable("NVRTC failed: {}", nvrtc().nvrtcGetErrorString(result));
}

using Program = std::shared_ptr<std::remove_pointer_t<nvrtcProgram>>;

Program create_program(const std::string& source) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const KernelTemplate& file : kernel_templates()) {
    names.push_back(file.name);
    texts.push_back(file.text);
  }
  nvrtcProgram program = nullptr;
  check(nvrtc().nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", static_cast<int>(names.size()),
                                   texts.data(), names.data()));
  return {program, [](nvrtcProgram owned) { nvrtc().nvrtcDestroyProgram(&owned); }};
}

std::string read_output(const Program& program, nvrtcResult (*get_size)(nvrtcProgram, size_t*),
                        nvrtcResult (*get)(nvrtcProgram, char*)) {
  size_t size = 0;
  check(get_size(program.get(), &size));
  std::string output(size, '\0');
  check(get(program.get(), output.data()));
  return output;
}

std::pair<int, int> version() {
  std::pair<int, int> numbers;
  check(nvrtc().nvrtcVersion(&numbers.first, &numbers.second));
  return numbers;
}

}  // namespace

std::string nvrtc_version() { return fmt::format("NVRTC {}.{}", version().first, version().second); }

fs::path nvrtc_path() { return nvrtc().library.path_of("nvrtcVersion"); }

int nvrtc_cuda_version() { return 1000 * version().first + 10 * version().second; }

std::vector<int> nvrtc_capabilities() {
  int count = 0;
  check(nvrtc().nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  check(nvrtc().nvrtcGetSupportedArchs(known.data()));
  return known;
}

void require_nvrtc_for_driver(const Card& card) {
  if (!runs_code_of(driver_version(), nvrtc_cuda_version())) {
    throw unavailable("the driver runs CUDA {}, and so nothing that {} compiles; `tenon doctor` has the fix",
                      driver_version() / 1000, nvrtc_version());
  }
  // Unlike a cubin, PTX is refused by a driver of an older minor version too.
  if (card.is_stand_in && driver_version() < nvrtc_cuda_version()) {
    throw unavailable(
        "TENON_CUDA_RESTRICT needs a driver that reads the PTX of {}, but this one is for CUDA {}.{}",
        nvrtc_version(), driver_version() / 1000, driver_version() % 1000 / 10);
  }
}

void require_nvrtc_for(const Card& card) {
  const std::vector<int> known = nvrtc_capabilities();
  if (std::ranges::count(known, card.capability) == 0) {
    throw unavailable(
        "{} cannot compile for sm_{}, only for {}. Set TENON_NVRTC to a version that can; `tenon doctor` "
        "lists them",
        nvrtc_version(), card.capability, bracketed(known));
  }
}

NvrtcOutput compile_kernel(const std::string& source, const std::string& architecture) {
  const Program program = create_program(source);
  const std::string target = "--gpu-architecture=" + architecture;
  std::vector options{target.c_str(), "--std=c++20", "--device-as-default-execution-space"};
  // Fusing a product into a sum would change what is rounded, and so results that cancel or lie on a tie.
  options.push_back("--fmad=false");
  options.push_back("--ptxas-options=--warn-on-spills");
  // Threads take turns at a part of each compile, and fewer built-in declarations shorten it.
  if (version() >= std::pair(12, 4)) options.push_back("--minimal");
  // Tenon has a cache of its own.
  if (version() >= std::pair(12, 9)) options.push_back("--no-cache");
  const nvrtcResult result =
      nvrtc().nvrtcCompileProgram(program.get(), static_cast<int>(options.size()), options.data());
  const std::string log = read_output(program, nvrtc().nvrtcGetProgramLogSize, nvrtc().nvrtcGetProgramLog);
  if (result != NVRTC_SUCCESS) {
    throw Error(result == NVRTC_ERROR_COMPILATION ? ErrorKind::kCheckFailed : ErrorKind::kUnavailable,
                fmt::format("{}: {}", nvrtc().nvrtcGetErrorString(result), log.c_str()));
  }
  if (architecture.starts_with("compute_"))
    return {read_output(program, nvrtc().nvrtcGetPTXSize, nvrtc().nvrtcGetPTX)};
  return {read_output(program, nvrtc().nvrtcGetCUBINSize, nvrtc().nvrtcGetCUBIN),
          log.find("Registers are spilled") != std::string::npos};
}

std::string with_included_templates(const std::string& source) {
  constexpr std::string_view kDirective = "#include ";
  std::string text = source;
  std::vector<KernelTemplate> unseen(kernel_templates().begin(), kernel_templates().end());
  for (size_t at = text.find(kDirective); at != std::string::npos; at = text.find(kDirective, at + 1)) {
    const size_t start = at + kDirective.size() + 1;
    const std::string name = text.substr(start, text.find_first_of("\">", start) - start);
    const auto file = std::ranges::find(unseen, name, &KernelTemplate::name);
    if (file == unseen.end()) continue;
    text += file->text;
    unseen.erase(file);
  }
  return text;
}

}  // namespace tenon::backends::cuda
