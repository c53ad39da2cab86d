#include <windows.h>

#include <cstdlib>
#include <string>

#include "system_calls.h"

namespace tenon::cli {

void prepare_terminal() {
  // The console outlives this process.
  static const UINT original = GetConsoleOutputCP();
  if (SetConsoleOutputCP(CP_UTF8)) std::atexit([] { SetConsoleOutputCP(original); });
}

bool can_draw_on_stderr() {
  const HANDLE stream = GetStdHandle(STD_ERROR_HANDLE);
  DWORD mode = 0;
  return GetConsoleMode(stream, &mode) && SetConsoleMode(stream, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

std::filesystem::path running_program() {
  constexpr DWORD kLongestPath = 32768;
  std::wstring path(kLongestPath, L'\0');
  path.resize(GetModuleFileNameW(nullptr, path.data(), kLongestPath));
  return path;
}

}  // namespace tenon::cli
