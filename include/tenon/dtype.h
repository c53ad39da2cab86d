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
};

namespace detail {

struct DTypeFacts {
  std::string_view name;
  int bytes;
};

inline constexpr std::array<DTypeFacts, 13> kDTypeFacts{{{"fp32", 4},
                                                         {"fp16", 2},
                                                         {"bf16", 2},
                                                         {"fp64", 8},
                                                         {"int8", 1},
                                                         {"int16", 2},
                                                         {"int32", 4},
                                                         {"int64", 8},
                                                         {"uint8", 1},
                                                         {"uint16", 2},
                                                         {"uint32", 4},
                                                         {"uint64", 8},
                                                         {"bool", 1}}};

}  // namespace detail

constexpr std::string_view name_of(DType type) { return detail::kDTypeFacts[static_cast<int>(type)].name; }

/// Bytes per element.
constexpr int size_of(DType type) { return detail::kDTypeFacts[static_cast<int>(type)].bytes; }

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
