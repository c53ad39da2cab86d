#include "backends/cuda/nvidia_library.h"

#include <algorithm>

namespace tenon::backends::cuda {
namespace {

std::vector<int> cuda_majors_for(int driver_version) {
  return driver_version == 0 || runs_code_of(driver_version, 13000) ? std::vector{13, 12} : std::vector{12};
}

Paths toolkit_folders() {
  if (kOnWindows) {
    const std::optional<std::filesystem::path> toolkit = environment_variable("CUDA_PATH");
    return toolkit ? Paths{*toolkit / "bin/x64", *toolkit / "bin", *toolkit / "extras/CUPTI/lib64"} : Paths();
  }
  const std::filesystem::path toolkit =
      environment_variable("CUDA_HOME").value_or(system_path("/usr/local/cuda").string());
  return {toolkit / "lib64", toolkit / "extras/CUPTI/lib64"};
}

Paths folders_off_the_path(const LibraryName& name) {
  Paths folders = toolkit_folders();
  for (auto above = own_binary_path().parent_path(); above.has_relative_path(); above = above.parent_path()) {
    folders.push_back(above / (kOnWindows ? "nvidia/cu13/bin/x86_64" : "nvidia/cu13/lib"));
    folders.push_back(above / "nvidia" / name.package / (kOnWindows ? "bin" : "lib"));
  }
  return folders;
}

// A version is a number or a pattern.
template <class Version>
void add_copies(Paths& copies, const LibraryName& name, const std::vector<Version>& versions) {
  const auto add = [&](const auto& find) {
    for (const Version& version : versions)
      std::ranges::copy(find(fmt::format(fmt::runtime(name.file), version)), std::back_inserter(copies));
  };
  add(libraries_on_search_path);
  for (const std::filesystem::path& folder : folders_off_the_path(name))
    add([&](const std::string& file) { return files_matching(folder, file); });
}

}  // namespace

LibraryName LibraryName::nvrtc(int driver_version) {
  LibraryName name{"NVRTC", "TENON_NVRTC", "cuda_nvrtc", kOnWindows ? "nvrtc64_{}0_0.dll" : "libnvrtc.so.{}",
                   cuda_majors_for(driver_version)};
  if (name.majors.front() != 13) name.last_resorts = {13};
  return name;
}

LibraryName LibraryName::cublaslt(int driver_version) {
  return {"cuBLASLt", "TENON_CUBLASLT", "cublas", kOnWindows ? "cublasLt64_{}.dll" : "libcublasLt.so.{}",
          cuda_majors_for(driver_version)};
}

LibraryName LibraryName::cupti(int driver_version) {
  // On Windows its name has a year, which does not tell the version of CUDA.
  return {"CUPTI", "TENON_CUPTI", "cuda_cupti", kOnWindows ? "cupti64_*.dll" : "libcupti.so.{}",
          cuda_majors_for(driver_version)};
}

LibraryName LibraryName::cudnn() {
  return {"cuDNN", "TENON_CUDNN", "cudnn", kOnWindows ? "cudnn64_{}.dll" : "libcudnn.so.{}", {9}};
}

std::string LibraryName::wanted_files() const {
  std::string names = fmt::format(fmt::runtime(file), majors.front());
  for (const int major : std::span(majors).subspan(1))
    names += " or " + fmt::format(fmt::runtime(kOnWindows ? file : ".{}"), major);
  return names;
}

Paths candidates_for(const LibraryName& name) {
  if (const auto chosen = environment_variable(name.variable)) return {*chosen};
  Paths candidates;
  add_copies(candidates, name, name.majors);
  add_copies(candidates, name, name.last_resorts);
  return without_aliases(candidates);
}

Paths all_copies_of(const LibraryName& name) {
  Paths copies = candidates_for(name);
  add_copies(copies, name, std::vector{"[0-9]*"});
  return without_aliases(copies);
}

SharedLibrary open_nvidia_library(const LibraryName& name) {
  std::optional<std::string> first_failure;
  for (const std::filesystem::path& candidate : candidates_for(name)) {
    try {
      return SharedLibrary(candidate.string());
    } catch (const Error& error) {
      if (!first_failure) first_failure = fmt::format("cannot be opened ({})", error.what());
    }
  }
  throw unavailable("{} {} {}. Install it, or set {} to its path; `tenon doctor` says more", name.title,
                    fmt::join(name.majors, " or "), first_failure.value_or("was not found"), name.variable);
}

}  // namespace tenon::backends::cuda
