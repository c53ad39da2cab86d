#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <initializer_list>
#include <string_view>

#include "tenon/error.h"

namespace tenon {

// Whether `action` throws an Error of that kind, with all the `parts` in its message.
inline testing::AssertionResult fails(ErrorKind kind, const std::function<void()>& action,
                                      std::initializer_list<std::string_view> parts) {
  try {
    action();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (error.kind() != kind) {
      return testing::AssertionFailure() << "status " << static_cast<int>(error.kind()) << ": " << message;
    }
    for (const std::string_view part : parts) {
      if (message.find(part) == std::string_view::npos) {
        return testing::AssertionFailure() << "\"" << part << "\" is not in: " << message;
      }
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

inline testing::AssertionResult is_refused(const std::function<void()>& action,
                                           std::initializer_list<std::string_view> parts) {
  return fails(ErrorKind::kBadInput, action, parts);
}

}  // namespace tenon
