#include "base/bytes.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"

namespace tenon {

std::shared_ptr<std::byte> allocate_zeroed(size_t size) {
  // calloc gets large blocks as untouched zero pages, which an aligned new and a fill would not.
  size_t space = size + kHostAlignment;
  void* start = space > size ? std::calloc(space, 1) : nullptr;
  if (start == nullptr) throw unavailable("out of host memory: {} bytes are needed", size);
  const std::shared_ptr<void> block(start, std::free);
  return {block, static_cast<std::byte*>(std::align(kHostAlignment, size, start, space))};
}

Bytes::Bytes(std::string text) : size_(text.size()) {
  const auto owner = std::make_shared<const std::string>(std::move(text));
  data_ = {owner, reinterpret_cast<const std::byte*>(owner->data())};
}

Bytes Bytes::copy_of(std::span<const std::byte> bytes) {
  const auto block = allocate_zeroed(bytes.size());
  std::copy(bytes.begin(), bytes.end(), block.get());
  return {block, bytes.size()};
}

Bytes Bytes::slice(size_t offset, size_t size) const {
  TENON_ASSERT(offset <= size_ && size <= size_ - offset);
  return {{data_, data() + offset}, size};
}

}  // namespace tenon
