#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "tenon/dtype.h"

namespace tenon {

enum class Memory : uint8_t { kHost, kCuda };

/// A dense, row-major array. Copies share the elements.
struct Array {
  DType type = DType::kFp32;
  std::vector<int64_t> shape;
  void* data = nullptr;
  Memory memory = Memory::kHost;
  /// Keeps `data` alive. Null if the array is a view of the caller's memory.
  std::shared_ptr<void> owner;

  int64_t elements() const {
    int64_t count = 1;
    for (const int64_t size : shape) count *= size;
    return count;
  }
  int64_t bytes() const { return elements() * size_of(type); }
};

}  // namespace tenon
