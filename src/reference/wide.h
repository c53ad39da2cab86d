#pragma once

// Arithmetic is done in one of three wide types, each of which holds every value of its family exactly.

#include <algorithm>
#include <span>
#include <vector>

#include "ir/tensor.h"

namespace tenon::reference {

// Calls body(T{}), where T is double, int64_t or uint64_t.
template <class Body>
decltype(auto) with_wide_type(DType dtype, Body&& body) {
  if (is_float(dtype)) return body(double{});
  return is_signed_integer(dtype) ? body(int64_t{}) : body(uint64_t{});
}

template <class Wide>
std::vector<Wide> widen(const ir::Tensor& tensor, int64_t first, int64_t count) {
  std::vector<Wide> values(count);
  ir::with_element_type(tensor.dtype(), [&]<class T>(T) {
    const T* from = tensor.elements<T>().data() + first;
    for (int64_t i = 0; i < count; ++i) values[i] = ir::convert<Wide>(from[i]);
  });
  return values;
}

template <class Wide>
std::vector<Wide> widen(const ir::Tensor& tensor) {
  return widen<Wide>(tensor, 0, tensor.size());
}

// A tensor that is being filled. It starts as zeros, and threads may write different elements at once.
class Result {
 public:
  Result(DType dtype, ir::Extents shape)
      : dtype_(dtype),
        shape_(std::move(shape)),
        bytes_((ir::Dim(ir::product(shape_)) * size_of(dtype)).constant()),
        block_(allocate_zeroed(bytes_)) {}

  std::byte* at(int64_t position) { return block_.get() + position * size_of(dtype_); }

  // Rounds or wraps to the tensor's type.
  template <class Wide>
  void store(int64_t first, const Wide* values, int64_t count = 1) {
    ir::with_element_type(dtype_, [&]<class T>(T) {
      T* to = reinterpret_cast<T*>(at(first));
      for (int64_t i = 0; i < count; ++i) to[i] = ir::convert<T>(values[i]);
    });
  }

  ir::Tensor finish() && { return {dtype_, std::move(shape_), {std::move(block_), bytes_}}; }

 private:
  DType dtype_;
  ir::Extents shape_;
  size_t bytes_;
  std::shared_ptr<std::byte> block_;
};

// The product of the sizes from axis `first` on.
inline int64_t product_from(const ir::Extents& shape, int64_t first) {
  return ir::product(std::span(shape).subspan(first));
}

}  // namespace tenon::reference
