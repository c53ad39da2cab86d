#pragma once

#include <fmt/format.h>

#include <concepts>
#include <string>

namespace tenon {

template <class T>
concept HasName = std::is_enum_v<T> && requires(T value) {
  name_of(value);
};

template <class T>
concept HasText = requires(const T& value) {
  value.to_string();
};

// "[a, b, c]", for shapes and other short lists.
template <class Items>
std::string bracketed(const Items& items) {
  return fmt::format("[{}]", fmt::join(items, ", "));
}

}  // namespace tenon

template <tenon::HasName T>
struct fmt::formatter<T, char> : fmt::formatter<fmt::string_view> {
  auto format(T value, fmt::format_context& context) const {
    return fmt::formatter<fmt::string_view>::format(name_of(value), context);
  }
};

template <tenon::HasText T>
struct fmt::formatter<T, char> : fmt::formatter<fmt::string_view> {
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::formatter<fmt::string_view>::format(value.to_string(), context);
  }
};
