#pragma once

#include <cstddef>
#include <new>

namespace tenon {

// What a user's allocator must give. Windows has no std::aligned_alloc.
inline constexpr std::align_val_t kUsersAlignment{256};

inline void* allocate_block(size_t bytes) { return ::operator new(bytes, kUsersAlignment); }
inline void free_block(void* block) { ::operator delete(block, kUsersAlignment); }

}  // namespace tenon
