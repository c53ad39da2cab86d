#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace tenon {

// XXH3's 128 bits: wide enough to stand for the content in caches and checksums.
struct Hash {
  uint64_t high = 0, low = 0;

  std::string to_string() const;
  friend auto operator<=>(const Hash&, const Hash&) = default;
};

Hash hash_of(std::span<const std::byte> bytes);
inline Hash hash_of(std::string_view text) { return hash_of(std::as_bytes(std::span(text))); }

}  // namespace tenon
