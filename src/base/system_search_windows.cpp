#include <algorithm>
#include <sstream>

#include "base/error.h"
#include "base/system.h"
#include "base/system_search.h"
#include "base/win32.h"
// It needs the types of windows.h.
#include <psapi.h>

namespace tenon {
namespace {

namespace fs = std::filesystem;

Paths loaded_libraries() {
  std::vector<HMODULE> modules;
  DWORD needed = sizeof(HMODULE);
  while (needed > modules.size() * sizeof(HMODULE)) {
    modules.resize(needed / sizeof(HMODULE));
    if (!EnumProcessModules(GetCurrentProcess(), modules.data(), needed, &needed)) return {};
  }
  Paths loaded;
  std::ranges::transform(modules, std::back_inserter(loaded), win32::file_of);
  return loaded;
}

Paths folders_on_path() {
  Paths folders;
  std::istringstream entries(environment_variable("PATH").value_or(""));
  for (std::string entry; std::getline(entries, entry, ';');) {
    std::erase(entry, '"');
    if (fs::path(entry).is_absolute()) folders.emplace_back(entry);
  }
  return folders;
}

std::string in_lower_case(const fs::path& name) {
  std::wstring text = name.native();
  return win32::narrow(CharLowerW(text.data()));
}

}  // namespace

bool name_matches(const std::string& pattern, const fs::path& file) {
  return matches_pattern(in_lower_case(pattern), in_lower_case(file.filename()));
}

Paths libraries_on_search_path(const std::string& pattern) {
  Paths found = loaded_libraries();
  std::erase_if(found, [&](const fs::path& library) { return !name_matches(pattern, library); });
  Paths folders{win32::file_of(nullptr).parent_path(), win32::text_from(GetSystemDirectoryW)};
  std::ranges::copy(folders_on_path(), std::back_inserter(folders));
  for (const fs::path& folder : folders)
    std::ranges::copy(files_matching(folder, pattern), std::back_inserter(found));
  return found;
}

Paths programs_on_search_path(const std::string& name) {
  Paths programs;
  for (const fs::path& folder : folders_on_path())
    std::ranges::copy(files_matching(folder, name + ".exe"), std::back_inserter(programs));
  return programs;
}

Platform this_platform() {
  // GetVersionEx tells a program only the versions that its manifest lists.
  const SharedLibrary kernel("ntdll.dll");
  OSVERSIONINFOW version{sizeof version};
  reinterpret_cast<LONG(WINAPI*)(OSVERSIONINFOW*)>(kernel.find("RtlGetVersion"))(&version);
  return {fmt::format("Windows {}.{}.{} x86_64{}", version.dwMajorVersion, version.dwMinorVersion,
                      version.dwBuildNumber,
                      kernel.find("wine_get_version") == nullptr ? "" : ", under Wine")};
}

}  // namespace tenon
