#pragma once

// The C++ types behind DType, and conversions between them.

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "base/float16.h"
#include "tenon/dtype.h"

namespace tenon::ir {

// Calls body(T{}), where T is the type in which a `type` is stored.
template <class Body>
decltype(auto) with_element_type(DType type, Body&& body) {
  switch (type) {
    case DType::kFp32: return body(float{});
    case DType::kFp16: return body(Fp16{});
    case DType::kBf16: return body(Bf16{});
    case DType::kFp64: return body(double{});
    case DType::kInt8: return body(int8_t{});
    case DType::kInt16: return body(int16_t{});
    case DType::kInt32: return body(int32_t{});
    case DType::kInt64: return body(int64_t{});
    case DType::kUint16: return body(uint16_t{});
    case DType::kUint32: return body(uint32_t{});
    case DType::kUint64: return body(uint64_t{});
    case DType::kBool: return body(bool{});
    default: return body(uint8_t{});  // Also the compact types.
  }
}

inline constexpr float kLargestFp16 = 65504;

// The type that back ends see in memory: for a compact type, plain bytes.
constexpr DType carrier_type(DType type) { return is_compact(type) ? DType::kUint8 : type; }

constexpr bool has_arithmetic(DType type) { return is_float(type) || is_integer(type); }

// The type in which arithmetic on `type` is done.
constexpr DType compute_type(DType type) {
  return type == DType::kFp16 || type == DType::kBf16 ? DType::kFp32 : carrier_type(type);
}

template <class T>
concept NarrowFloat = std::is_same_v<T, Fp16> || std::is_same_v<T, Bf16>;

// The meaning of Cast. Integers wrap. A float is truncated to 64 bits, saturating and with NaN as 0, and then
// wraps. Anything but zero is true.
template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (NarrowFloat<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (NarrowFloat<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    using Wide = std::conditional_t<std::is_same_v<To, uint64_t>, uint64_t, int64_t>;
    using Limits = std::numeric_limits<Wide>;
    if (std::isnan(value)) return 0;
    if (value >= static_cast<From>(Limits::max())) return static_cast<To>(Limits::max());
    if (value <= static_cast<From>(Limits::min())) return static_cast<To>(Limits::min());
    return static_cast<To>(static_cast<Wide>(value));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace tenon::ir
