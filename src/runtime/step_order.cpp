#include "runtime/step_order.h"

#include <algorithm>

namespace tenon::runtime {

std::vector<int> StepOrder::append(std::vector<int> after) {
  const int step = static_cast<int>(ancestors_.size());
  std::vector<uint64_t>& bits = ancestors_.emplace_back(step / 64 + 1);
  // Only a later step can imply an earlier one, so the latest goes first.
  std::ranges::sort(after, std::greater());
  std::vector<int> direct;
  for (const int earlier : after) {
    if (precedes(earlier, step)) continue;
    direct.push_back(earlier);
    std::ranges::transform(ancestors_[earlier], bits, bits.begin(), std::bit_or());
    bits[earlier / 64] |= uint64_t{1} << (earlier % 64);
  }
  std::ranges::reverse(direct);
  return direct;
}

}  // namespace tenon::runtime
