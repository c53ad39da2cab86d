#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace tenon {

/// The type of a tensor's elements. A bool takes one byte, which holds 0 or 1.
enum class DType : uint8_t {
  kFp32,
  kFp16,
  kBf16,
  kFp64,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kBool,
  // The compact types. An element takes one byte, and lies in its lowest bits.
  kFp8E4M3Fn,
  kFp8E4M3Fnuz,
  kFp8E5M2,
  kFp8E5M2Fnuz,
  kFp8E8M0,
  kFp4E2M1,
  kInt4,
  kUint4,
  kInt2,
  kUint2,
};

namespace detail {

struct DTypeFacts {
  std::string_view name;
  int bits;
};

inline constexpr auto kDTypeFacts = std::to_array<DTypeFacts>({
    {"fp32", 32},   {"fp16", 16},     {"bf16", 16},       {"fp64", 64},   {"int8", 8},        {"int16", 16},
    {"int32", 32},  {"int64", 64},    {"uint8", 8},       {"uint16", 16}, {"uint32", 32},     {"uint64", 64},
    {"bool", 8},    {"fp8e4m3fn", 8}, {"fp8e4m3fnuz", 8}, {"fp8e5m2", 8}, {"fp8e5m2fnuz", 8}, {"fp8e8m0", 8},
    {"fp4e2m1", 4}, {"int4", 4},      {"uint4", 4},       {"int2", 2},    {"uint2", 2},
});

}  // namespace detail

constexpr std::string_view name_of(DType type) { return detail::kDTypeFacts[static_cast<int>(type)].name; }

/// The bits that hold an element's value.
constexpr int bits_of(DType type) { return detail::kDTypeFacts[static_cast<int>(type)].bits; }

/// Bytes per element.
constexpr int size_of(DType type) { return (bits_of(type) + 7) / 8; }

/// Whether the type is only stored and converted, with no arithmetic of its own. If so, the three tests that
/// follow are false.
constexpr bool is_compact(DType type) { return type >= DType::kFp8E4M3Fn && type <= DType::kUint2; }
constexpr bool is_float(DType type) { return type <= DType::kFp64; }
constexpr bool is_signed_integer(DType type) { return type >= DType::kInt8 && type <= DType::kInt64; }
constexpr bool is_integer(DType type) { return type >= DType::kInt8 && type <= DType::kUint64; }

/// The inverse of name_of.
constexpr std::optional<DType> dtype_named(std::string_view name) {
  for (size_t i = 0; i < detail::kDTypeFacts.size(); ++i) {
    if (detail::kDTypeFacts[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace tenon
