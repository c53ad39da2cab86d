#include "specs.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "errors.h"
#include "syntax.h"

namespace tenon::dropin {
namespace {

// The last colon, unless that is a drive's, as in x:C:\input.bin.
size_t end_of_name(const std::string& item) {
  const size_t colon = item.rfind(':');
  if (colon == std::string::npos || colon < 3 || item[colon - 2] != ':') return colon;
  const std::filesystem::path file = item.substr(colon - 1);
  return file.has_root_name() && file.has_root_directory() ? colon - 2 : colon;
}

using cli::usage_error;

std::string without_spaces_around(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(kSpaces) + 1));
}

std::vector<Shape> shapes_named(const std::string& name, const NamedList<Shape>& list) {
  std::vector<Shape> shapes;
  for (const auto& [other, shape] : list) {
    if (other == name) shapes.push_back(shape);
  }
  return shapes;
}

void require_order(const std::string& name, const Range<Shape>& range, size_t rank) {
  const auto is_at_most = [&](const Shape& lower, const Shape& upper) {
    return lower.size() == rank && std::ranges::equal(lower, upper, std::less_equal());
  };
  if (is_at_most(range.min, range.opt) && is_at_most(range.opt, range.max)) return;
  throw usage_error("input '{}': expected min <= opt <= max on each of {} axes, found {}, {} and {}", name,
                    rank, to_text(range.min), to_text(range.opt), to_text(range.max));
}

Range<Shape> span_of_input(const std::string& name, const Profiles& profiles, size_t tuned) {
  const std::vector<Shape> min = shapes_named(name, profiles.min);
  const std::vector<Shape> opt = shapes_named(name, profiles.opt);
  const std::vector<Shape> max = shapes_named(name, profiles.max);
  if (min.size() != opt.size() || opt.size() != max.size()) {
    throw usage_error("input '{}': expected as many min, opt and max shapes, found {}, {} and {}", name,
                      min.size(), opt.size(), max.size());
  }
  if (tuned >= opt.size()) throw usage_error("input '{}' has no profile number {}", name, tuned);
  Range<Shape> span{min[tuned], opt[tuned], max[tuned]};
  for (size_t i = 0; i < opt.size(); ++i) {
    require_order(name, {min[i], opt[i], max[i]}, span.min.size());
    std::ranges::transform(span.min, min[i], span.min.begin(), std::ranges::min);
    std::ranges::transform(span.max, max[i], span.max.begin(), std::ranges::max);
  }
  return span;
}

}  // namespace

std::vector<std::string> parse_items(std::string_view list) {
  std::vector<std::string> items(1);
  bool is_quoted = false;
  for (const char letter : list) {
    is_quoted ^= letter == '\'';
    if (letter == ',' && !is_quoted) {
      items.emplace_back();
    } else {
      items.back() += letter;
    }
  }
  std::ranges::transform(items, items.begin(), without_spaces_around);
  std::erase(items, "");
  return items;
}

NamedList<std::string> parse_named(std::string_view list, std::string_view form) {
  NamedList<std::string> values;
  for (const std::string& item : parse_items(list)) {
    const size_t quotes = item.starts_with('\'') ? 1 : 0;
    const size_t end = quotes == 1 ? item.find("':", 1) : end_of_name(item);
    if (end == std::string::npos || end == quotes) throw usage_error("expected {}, found '{}'", form, item);
    values.emplace_back(item.substr(quotes, end - quotes), item.substr(end + quotes + 1));
  }
  return values;
}

NamedList<Shape> parse_named_shapes(std::string_view list) {
  NamedList<Shape> shapes;
  for (const auto& named : parse_named(list, "NAME:1x3x224x224")) {
    Shape& shape = shapes.emplace_back(named.first, Shape()).second;
    if (named.second.empty() || named.second == "scalar") continue;
    cli::naming(fmt::format("the shape '{}' of '{}'", named.second, named.first), [&] {
      for (const std::string_view size : cli::split(named.second, "x"))
        shape.push_back(cli::parse_size(size));
    });
  }
  return shapes;
}

std::string to_text(const Shape& shape) {
  return shape.empty() ? "scalar" : fmt::to_string(fmt::join(shape, "x"));
}

ShapeRanges span_of(const Profiles& profiles, size_t tuned) {
  ShapeRanges ranges;
  for (const NamedList<Shape>* list : {&profiles.min, &profiles.opt, &profiles.max}) {
    for (const auto& [name, shape] : *list) ranges[name] = span_of_input(name, profiles, tuned);
  }
  return ranges;
}

int parse_effort(std::string_view level) {
  constexpr std::array kEfforts{0, 1, 1, 2, 3, 3};
  if (level.size() != 1 || level[0] < '0' || level[0] > '5')
    throw usage_error("expected a level from 0 to 5, found '{}'", level);
  return kEfforts[level[0] - '0'];
}

bool allows_libraries(std::string_view tactic_sources) {
  constexpr auto kSources = std::to_array<std::string_view>(
      {"CUBLAS", "CUBLAS_LT", "CUDNN", "EDGE_MASK_CONVOLUTIONS", "JIT_CONVOLUTIONS"});
  bool allows = true;
  for (const std::string& item : parse_items(tactic_sources)) {
    std::string source = item.substr(1);
    std::ranges::transform(source, source.begin(), [](unsigned char letter) { return std::toupper(letter); });
    if ((item[0] != '+' && item[0] != '-') || std::ranges::count(kSources, source) == 0)
      throw usage_error("expected + or - before one of {}, found '{}'", fmt::join(kSources, ", "), item);
    if (item[0] == '-' && source.starts_with("CU")) allows = false;
  }
  return allows;
}

}  // namespace tenon::dropin
