#include "quantization/cache.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace tenon::quantization {
namespace {

constexpr float kStepsInRange = 127;
constexpr size_t kQuotedBytes = 80;

std::pair<std::string, float> read_entry(std::string_view line) {
  const size_t colon = line.rfind(':');
  const std::string_view digits = colon == std::string_view::npos ? "" : trimmed(line.substr(colon + 1));
  uint32_t bits = 0;
  const auto [end, failure] = std::from_chars(digits.data(), digits.data() + digits.size(), bits, 16);
  // Fewer digits are a line cut short, unless they are a zero.
  if (failure != std::errc() || end != digits.data() + digits.size() || (digits.size() != 8 && bits != 0))
    throw bad_input("expected a tensor's name, a colon and 8 hexadecimal digits, found {:?}",
                    line.substr(0, kQuotedBytes));
  const float range = std::bit_cast<float>(bits) * kStepsInRange;
  return {std::string(trimmed(line.substr(0, colon))), range};
}

}  // namespace

Ranges read_cache(std::string_view text) {
  Ranges ranges;
  bool has_heading = false;
  int number = 0;
  for (const std::string_view line : lines_of(text)) {
    ++number;
    if (line.empty()) continue;
    with_context(fmt::format("the calibration cache, line {}", number), [&] {
      if (!std::exchange(has_heading, true)) {
        if (!line.starts_with("TRT-"))
          throw bad_input("expected 'TRT-' and a version, found {:?}", line.substr(0, kQuotedBytes));
        return;
      }
      const auto [name, range] = read_entry(line);
      const auto [known, is_new] = ranges.emplace(name, range);
      if (!is_new && known->second != range)
        throw bad_input("'{}' has another scale in an earlier line", name);
    });
  }
  if (!has_heading) throw bad_input("the calibration cache is empty");
  return ranges;
}

// Of TensorRT's algorithms, the heading names the one that its trtexec asks for.
std::string write_cache(const Ranges& ranges) {
  std::string text = "TRT-8601-EntropyCalibration2\n";
  for (const auto& [name, range] : ranges) {
    if (name.find_first_of("\r\n") != std::string::npos || trimmed(name) != name)
      throw bad_input("a calibration cache cannot hold the name of the tensor '{}'", name);
    text += fmt::format("{}: {:08x}\n", name, std::bit_cast<uint32_t>(range / kStepsInRange));
  }
  return text;
}

}  // namespace tenon::quantization
