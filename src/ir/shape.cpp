#include "ir/shape.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace tenon::ir {
namespace {

template <class Size>
std::vector<Size> suffix_products(std::span<const Size> shape) {
  std::vector<Size> strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

}  // namespace

Dim product(std::span<const Dim> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Dim(1), std::multiplies<>());
}

int64_t product(std::span<const int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Dim(1), std::multiplies<>()).constant();
}

bool is_static(std::span<const Dim> shape) { return std::ranges::all_of(shape, &Dim::is_constant); }

Extents evaluate(std::span<const Dim> shape, const Bindings& bindings) {
  Extents extents;
  for (const Dim& size : shape) extents.push_back(size.evaluate(bindings));
  return extents;
}

Shape dense_strides(std::span<const Dim> shape) { return suffix_products(shape); }
Extents dense_strides(std::span<const int64_t> shape) { return suffix_products(shape); }

Dim dot(std::span<const Dim> index, std::span<const Dim> strides) {
  TENON_ASSERT(index.size() == strides.size());
  return std::inner_product(index.begin(), index.end(), strides.begin(), Dim(0));
}

Shape unflatten(const Dim& position, std::span<const Dim> shape) {
  const Shape strides = dense_strides(shape);
  Shape index;
  Dim outer = 0;  // The position in the axes so far.
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim through_axis = shape[axis] == 1 ? outer : floor_div(position, strides[axis]);
    index.push_back(through_axis - outer * shape[axis]);
    outer = through_axis;
  }
  return index;
}

std::string TensorType::to_string(std::span<const std::string> symbol_names) const {
  std::vector<std::string> sizes;
  for (const Dim& size : shape) sizes.push_back(size.to_string(symbol_names));
  return fmt::format("{}{}", dtype, bracketed(sizes));
}

}  // namespace tenon::ir
