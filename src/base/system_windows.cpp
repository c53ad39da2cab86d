#include <algorithm>
#include <bit>
#include <system_error>

#include "base/error.h"
#include "base/system.h"
#include "base/system_search.h"
#include "base/system_wait.h"
#include "base/win32.h"

namespace tenon {

namespace fs = std::filesystem;

std::wstring win32::widen(std::string_view text) {
  const int size = static_cast<int>(text.size());
  std::wstring wide(text.size(), L'\0');
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
  return wide;
}

std::string win32::narrow(std::wstring_view text) {
  const int size = static_cast<int>(text.size());
  std::string utf8(3 * text.size(), '\0');
  utf8.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), size, utf8.data(), 3 * size, nullptr, nullptr));
  return utf8;
}

std::string win32::describe(DWORD code) {
  // Windows has two codes for what a user takes for one mistake.
  if (code == ERROR_FILE_NOT_FOUND || code == ERROR_PATH_NOT_FOUND)
    return std::make_error_code(std::errc::no_such_file_or_directory).message();
  std::wstring text(1024, L'\0');
  text.resize(FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr, code, 0,
                             text.data(), static_cast<DWORD>(text.size()), nullptr));
  text.erase(text.find_last_not_of(L".\r\n ") + 1);
  return fmt::format("{} (Windows error {})", narrow(text), code);
}

fs::path win32::file_of(HMODULE module) {
  return text_from([&](wchar_t* text, DWORD size) { return GetModuleFileNameW(module, text, size); });
}

namespace {

HMODULE module_holding(const void* code, DWORD lifetime) {
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | lifetime, static_cast<LPCWSTR>(code), &module);
  return module;
}

fs::path binary_holding(const void* code) {
  return win32::file_of(module_holding(code, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT));
}

// Windows' own search would also take a library from the current folder.
fs::path locate_library(const std::string& name) {
  if (fs::path(name).has_parent_path()) return fs::absolute(name).make_preferred();
  const Paths found = libraries_on_search_path(name);
  if (found.empty()) throw unavailable("{}: it is neither in the system's folder nor on PATH", name);
  return found.front();
}

// The length of the part at the start of a pattern that stands for one character, or 0 if not for this one.
size_t match_one(std::wstring_view pattern, wchar_t character) {
  const bool is_negated = pattern.starts_with(L"[!") || pattern.starts_with(L"[^");
  const size_t first = is_negated ? 2 : 1;
  const size_t end = pattern.starts_with(L'[') ? pattern.find(L']', first + 1) : std::wstring_view::npos;
  if (end == std::wstring_view::npos)
    return pattern.starts_with(L'?') || pattern.starts_with(character) ? 1 : 0;
  bool is_listed = false;
  for (size_t at = first; at < end; ++at) {
    const wchar_t low = pattern[at];
    if (at + 2 < end && pattern[at + 1] == L'-') at += 2;
    is_listed |= low <= character && character <= pattern[at];
  }
  return is_listed != is_negated ? end + 1 : 0;
}

// PathMatchSpec ignores case and has no brackets, so options would select other layers than on Linux.
bool matches(std::wstring_view pattern, std::wstring_view text) {
  std::optional<std::pair<std::wstring_view, std::wstring_view>> after_star;
  while (!text.empty()) {
    if (pattern.starts_with(L'*')) {
      pattern.remove_prefix(1);
      after_star = {pattern, text};
    } else if (const size_t length = match_one(pattern, text.front())) {
      pattern.remove_prefix(length);
      text.remove_prefix(1);
    } else if (after_star) {
      after_star->second.remove_prefix(1);
      std::tie(pattern, text) = *after_star;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of(L'*') == std::wstring_view::npos;
}

}  // namespace

SharedLibrary::SharedLibrary(const std::string& name) {
  const fs::path file = locate_library(name);
  DWORD mode = 0;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);  // Or a damaged file opens a dialog.
  const HMODULE module = LoadLibraryExW(file.c_str(), nullptr, LOAD_WITH_ALTERED_SEARCH_PATH);
  const DWORD failure = GetLastError();
  SetThreadErrorMode(mode, nullptr);
  if (module == nullptr) throw unavailable("{}: {}", name, win32::describe(failure));
  // GPU libraries start threads and register exit handlers, so their code must stay mapped.
  module_holding(module, GET_MODULE_HANDLE_EX_FLAG_PIN);
  handle_ = {module, FreeLibrary};
}

void* SharedLibrary::find(const char* symbol) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_.get()), symbol));
}

fs::path SharedLibrary::path_of(const char* symbol) const { return binary_holding(find(symbol)); }

fs::path own_binary_path() { return binary_holding(reinterpret_cast<void*>(&own_binary_path)); }

fs::path user_cache_folder() {
  if (const auto folder = environment_variable("LOCALAPPDATA")) return *folder;
  return fs::current_path() / ".cache";
}

std::optional<std::string> environment_variable(const char* name) {
  // The C runtime's copy of the environment misses what a program with another runtime sets, as Python does.
  const std::wstring value = win32::text_from([&](wchar_t* text, DWORD size) {
    return GetEnvironmentVariableW(win32::widen(name).c_str(), text, size);
  });
  if (value.empty()) return std::nullopt;
  return win32::narrow(value);
}

int usable_cores() {
  DWORD_PTR allowed = 0;
  DWORD_PTR present = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present);
  // A process that spans several groups of processors has no mask.
  return allowed != 0 ? std::popcount(allowed)
                      : std::max(static_cast<int>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS)), 1);
}

void sleep_while_equal(const std::atomic<int>& value, int old) {
  WaitOnAddress(const_cast<std::atomic<int>*>(&value), &old, sizeof old, INFINITE);
}

void wake_sleepers(std::atomic<int>& value) { WakeByAddressAll(&value); }

int64_t process_id() { return GetCurrentProcessId(); }

bool process_is_alive(int64_t id) {
  if (id <= 0) return false;
  const win32::Handle process = win32::owned(OpenProcess(SYNCHRONIZE, FALSE, static_cast<DWORD>(id)));
  if (process == nullptr) return GetLastError() == ERROR_ACCESS_DENIED;
  return WaitForSingleObject(process.get(), 0) == WAIT_TIMEOUT;
}

bool matches_pattern(const std::string& pattern, const std::string& text) {
  return pattern == text || matches(win32::widen(pattern), win32::widen(text));
}

}  // namespace tenon
