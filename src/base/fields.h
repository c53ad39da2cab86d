#pragma once

#include <string_view>
#include <tuple>

// Lists a struct's members once, for archives, printing and the engine file.
#define TENON_FIELDS(...)                                       \
  static constexpr std::string_view kFieldNames = #__VA_ARGS__; \
  auto fields() { return std::tie(__VA_ARGS__); }               \
  auto fields() const { return std::tie(__VA_ARGS__); }

namespace tenon {

template <class T>
concept HasFields = requires {
  std::remove_cvref_t<T>::kFieldNames;
};

// Calls visit(name, member) for each member that TENON_FIELDS lists.
template <HasFields T, class Visitor>
void for_each_field(T& object, Visitor&& visit) {
  std::string_view names = std::remove_cvref_t<T>::kFieldNames;
  [[maybe_unused]] const auto next_name = [&names] {
    const std::string_view name = names.substr(0, names.find(','));
    names.remove_prefix(std::min(names.size(), name.size() + 2));
    return name;
  };
  std::apply([&](auto&... members) { (visit(next_name(), members), ...); }, object.fields());
}

}  // namespace tenon
