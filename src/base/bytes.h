#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace tenon {

// Suits the widest SIMD load, and keeps buffers off each other's cache lines.
inline constexpr size_t kHostAlignment = 64;

// Zeroed memory, aligned to kHostAlignment.
std::shared_ptr<std::byte> allocate_zeroed(size_t size);

// Read-only bytes that keep their owner alive: a heap block, a string or a mapped file. Copies share them.
class Bytes {
 public:
  Bytes() = default;
  Bytes(std::shared_ptr<const std::byte> data, size_t size) : data_(std::move(data)), size_(size) {}
  explicit Bytes(std::string text);

  static Bytes copy_of(std::span<const std::byte> bytes);

  const std::byte* data() const { return data_.get(); }
  size_t size() const { return size_; }
  std::span<const std::byte> span() const { return {data(), size_}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data()), size_}; }

  const std::shared_ptr<const std::byte>& owner() const { return data_; }
  Bytes slice(size_t offset, size_t size) const;

  friend bool operator==(const Bytes& a, const Bytes& b) {
    return a.size_ == b.size_ && (a.data_ == b.data_ || a.text() == b.text());
  }

 private:
  std::shared_ptr<const std::byte> data_;
  size_t size_ = 0;
};

}  // namespace tenon
