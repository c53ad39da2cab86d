#pragma once

#include <utility>

#include "base/format.h"
#include "tenon/error.h"

namespace tenon {

template <class... Args>
Error bad_input(fmt::format_string<Args...> text, Args&&... args) {
  return {ErrorKind::kBadInput, fmt::format(text, std::forward<Args>(args)...)};
}

template <class... Args>
Error unavailable(fmt::format_string<Args...> text, Args&&... args) {
  return {ErrorKind::kUnavailable, fmt::format(text, std::forward<Args>(args)...)};
}

template <class... Args>
Error check_failed(fmt::format_string<Args...> text, Args&&... args) {
  return {ErrorKind::kCheckFailed, fmt::format(text, std::forward<Args>(args)...)};
}

// Runs `body`, and puts "`where`: " in front of any error that it throws.
template <class Body>
decltype(auto) with_context(std::string_view where, Body&& body) {
  try {
    return std::forward<Body>(body)();
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("{}: {}", where, error.what()));
  }
}

[[noreturn]] void broken_invariant(const char* condition, const char* file, int line);

}  // namespace tenon

// For what only a fault in Tenon can break. It is on in every build.
#define TENON_ASSERT(condition) \
  ((condition) ? void() : ::tenon::broken_invariant(#condition, __FILE__, __LINE__))
