#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

#include "tenon/error.h"

namespace tenon::cli {

template <class... Args>
Error usage_error(fmt::format_string<Args...> text, Args&&... args) {
  return {ErrorKind::kBadInput, fmt::format(text, std::forward<Args>(args)...)};
}

// Runs `body`, and names the file or argument in front of any error that it throws.
template <class Body>
auto naming(std::string_view subject, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("{}: {}", subject, error.what()));
  }
}

}  // namespace tenon::cli
