#include "backends/difference.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "ir/compact.h"

namespace tenon::backends {

double Difference::relative_l2(double floor) const {
  if (squared_error == 0) return 0;
  return std::sqrt(squared_error / std::max(squared_expected, floor * floor * static_cast<double>(count)));
}

double Difference::worst_element(double floor) const {
  return largest_error == 0 ? 0 : largest_error / std::max(largest_expected, floor);
}

Difference difference(DType dtype, const std::byte* expected, const std::byte* actual, int64_t count) {
  if (dtype == DType::kFp8E4M3Fn) {
    const auto numbers = [&](const std::byte* codes) {
      return ir::decode(dtype, ir::read_strided(DType::kUint8, {count}, codes, {1}));
    };
    return difference(numbers(expected), numbers(actual));
  }
  Difference result{.count = count};
  ir::with_element_type(dtype, [&]<class T>(T) {
    for (int64_t i = 0; i < count; ++i) {
      if constexpr (std::is_integral_v<T>)
        result.mismatches += std::memcmp(expected + i * sizeof(T), actual + i * sizeof(T), sizeof(T)) != 0;
      if constexpr (!std::is_integral_v<T> || std::is_same_v<T, int8_t> || std::is_same_v<T, uint8_t>) {
        const auto wanted = ir::convert<double>(reinterpret_cast<const T*>(expected)[i]);
        const auto found = ir::convert<double>(reinterpret_cast<const T*>(actual)[i]);
        if (!std::isfinite(wanted) || !std::isfinite(found)) {
          result.mismatches += wanted != found && !(std::isnan(wanted) && std::isnan(found));
          continue;
        }
        result.squared_error += (found - wanted) * (found - wanted);
        result.squared_expected += wanted * wanted;
        result.largest_error = std::max(result.largest_error, std::abs(found - wanted));
        result.largest_expected = std::max(result.largest_expected, std::abs(wanted));
      }
    }
  });
  return result;
}

Difference difference(const ir::Tensor& expected, const ir::Tensor& actual) {
  TENON_ASSERT(expected.shape() == actual.shape());
  const DType wider =
      size_of(expected.dtype()) >= size_of(actual.dtype()) ? expected.dtype() : actual.dtype();
  return difference(ir::carrier_type(wider), expected.cast(wider).bytes().data(),
                    actual.cast(wider).bytes().data(), expected.size());
}

}  // namespace tenon::backends
