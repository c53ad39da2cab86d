#pragma once

// What the files for Windows share. Narrow strings are UTF-8 there too.

#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace tenon::win32 {

// Null in place of either of the values that stand for failure.
using Handle = std::unique_ptr<void, decltype(&CloseHandle)>;

inline Handle owned(HANDLE handle) {
  return {handle == INVALID_HANDLE_VALUE ? nullptr : handle, CloseHandle};
}

std::wstring widen(std::string_view text);
std::string narrow(std::wstring_view text);

// The system's words for a result of GetLastError.
std::string describe(DWORD code);

// Of a library, or given null, of the program.
std::filesystem::path file_of(HMODULE module);

// For the many functions that fill a buffer, and give its length or a larger one. Empty if `get` fails.
template <class Get>
std::wstring text_from(const Get& get) {
  for (std::wstring text(MAX_PATH, L'\0');; text.resize(2 * text.size())) {
    const DWORD length = get(text.data(), static_cast<DWORD>(text.size()));
    if (length < text.size()) return text.substr(0, length);
  }
}

}  // namespace tenon::win32
