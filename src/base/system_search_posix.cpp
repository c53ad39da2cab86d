#include <dlfcn.h>
#include <link.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <sstream>

#include "base/error.h"
#include "base/system.h"
#include "base/system_search.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;

Paths loaded_libraries() {
  Paths loaded;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t /*size*/, void* list) {
        static_cast<Paths*>(list)->emplace_back(library->dlpi_name);
        return 0;
      },
      &loaded);
  return loaded;
}

// For a dlopen from this binary: those of RPATH, LD_LIBRARY_PATH and RUNPATH, then the default ones.
Paths loader_folders() {
  Dl_info symbol{};
  void* binary = nullptr;
  dladdr1(reinterpret_cast<void*>(&loader_folders), &symbol, &binary, RTLD_DL_LINKMAP);
  Dl_serinfo sizes{};
  dlinfo(binary, RTLD_DI_SERINFOSIZE, &sizes);
  std::vector<Dl_serinfo> storage(sizes.dls_size / sizeof sizes + 1, sizes);
  dlinfo(binary, RTLD_DI_SERINFO, storage.data());
  Paths folders;
  for (const Dl_serpath& entry : std::span(+storage.front().dls_serpath, sizes.dls_cnt))
    folders.emplace_back(entry.dls_name);
  return folders;
}

// The loader does not say where the default folders begin. They are standard ones, and none comes twice.
Paths take_default_folders(Paths& folders) {
  const auto is_standard = [](const fs::path& folder) {
    return std::ranges::any_of(
        std::array{"/lib", "/lib64", "/lib/*-linux-gnu"}, [&](const std::string& pattern) {
          return matches_pattern(pattern, folder) || matches_pattern("/usr" + pattern, folder);
        });
  };
  Paths defaults;
  while (!folders.empty() && is_standard(folders.back()) &&
         std::ranges::count(defaults, folders.back()) == 0) {
    defaults.insert(defaults.begin(), folders.back());
    folders.pop_back();
  }
  return defaults;
}

// What ldconfig has listed, best first, in the format of glibc's dl-cache.h.
Paths cached_libraries() {
  struct Header {
    std::array<char, 20> magic;
    uint32_t count;
    std::array<uint32_t, 6> unread;
  };
  struct Entry {
    uint32_t flags, name, path;  // Offsets count from the header.
    std::array<uint32_t, 3> unread;
  };
  constexpr uint32_t kArchitectureFlags = 0xff00;  // Zero for the 32-bit libraries of a 64-bit system.

  std::ostringstream contents;
  contents << std::ifstream(system_path("/etc/ld.so.cache"), std::ios::binary).rdbuf();
  std::string cache = std::move(contents).str();
  cache.erase(0, cache.find("glibc-ld.so.cache1.1"));  // An older format may come first.
  Header header{};
  if (cache.size() >= sizeof header) std::memcpy(&header, cache.data(), sizeof header);
  if (cache.size() < sizeof header + header.count * sizeof(Entry)) return {};
  std::vector<Entry> entries(header.count);
  std::copy_n(cache.data() + sizeof header, entries.size() * sizeof(Entry),
              reinterpret_cast<char*>(entries.data()));
  Paths libraries;
  for (const Entry& entry : entries) {
    if ((entry.flags & kArchitectureFlags) != 0 && entry.path < cache.size())
      libraries.emplace_back(cache.c_str() + entry.path);
  }
  return libraries;
}

// The loader passes over a 32-bit library without a word.
bool is_of_other_width(const fs::path& library) {
  std::array<char, EI_NIDENT> identity{};
  std::ifstream(library, std::ios::binary).read(identity.data(), identity.size());
  return std::memcmp(identity.data(), ELFMAG, SELFMAG) == 0 && identity[EI_CLASS] == ELFCLASS32;
}

bool is_file(const fs::path& path) {
  std::error_code absent;
  return fs::is_regular_file(path, absent);
}

}  // namespace

bool name_matches(const std::string& pattern, const fs::path& file) {
  return matches_pattern(pattern, file.filename());
}

Paths libraries_on_search_path(const std::string& pattern) {
  Paths found;
  const auto add = [&](const Paths& libraries) {
    for (const fs::path& library : libraries) {
      if (name_matches(pattern, library) && is_file(library) && !is_of_other_width(library))
        found.push_back(fs::absolute(library));
    }
  };
  Paths folders = loader_folders();
  const Paths defaults = take_default_folders(folders);
  add(loaded_libraries());
  for (const fs::path& folder : folders) add(files_matching(folder, pattern));
  add(cached_libraries());
  for (const fs::path& folder : defaults) add(files_matching(system_path(folder), pattern));
  return found;
}

Paths programs_on_search_path(const std::string& name) {
  Paths programs;
  std::istringstream folders(environment_variable("PATH").value_or(""));
  for (std::string folder; std::getline(folders, folder, ':');) {
    const fs::path program = fs::path(folder) / name;
    if (is_file(program) && access(program.c_str(), X_OK) == 0) programs.push_back(fs::absolute(program));
  }
  return programs;
}

fs::path with_links_followed(const fs::path& path, std::error_code& error) {
  return fs::weakly_canonical(path, error);
}

Platform this_platform() {
  utsname names{};
  uname(&names);
  std::string release = names.release;
  std::ifstream(system_path("/proc/sys/kernel/osrelease")) >> release;
  Platform platform{fmt::format("{} {} {}", names.sysname, release, names.machine)};
  // Microsoft's kernels differ in this capital. One of the user's own making still has the GPU's device.
  if (matches_pattern("*Microsoft*", release)) platform.wsl_version = 1;
  if (matches_pattern("*microsoft*", release) || fs::exists(system_path("/dev/dxg")))
    platform.wsl_version = 2;
  platform.is_jetson = fs::exists(system_path("/etc/nv_tegra_release"));
  return platform;
}

}  // namespace tenon
