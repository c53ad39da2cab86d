#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/fields.h"
#include "ir/dim.h"
#include "tenon/dtype.h"

namespace tenon::ir {

using Shape = std::vector<Dim>;
using Extents = std::vector<int64_t>;  // A shape whose sizes are all known.

Dim product(std::span<const Dim> sizes);
int64_t product(std::span<const int64_t> sizes);

bool is_static(std::span<const Dim> shape);
Extents evaluate(std::span<const Dim> shape, const Bindings& bindings = {});
inline Shape to_shape(const Extents& extents) { return {extents.begin(), extents.end()}; }

// Row-major, in elements.
Shape dense_strides(std::span<const Dim> shape);
Extents dense_strides(std::span<const int64_t> shape);

Dim dot(std::span<const Dim> index, std::span<const Dim> strides);

// The index of the element at row-major `position`. Its dot product with dense strides simplifies back to
// `position`, so that reshapes and merged loops cost nothing on dense data.
Shape unflatten(const Dim& position, std::span<const Dim> shape);

struct TensorType {
  DType dtype = DType::kFp32;
  Shape shape;
  TENON_FIELDS(dtype, shape)

  int rank() const { return static_cast<int>(shape.size()); }
  std::string to_string(std::span<const std::string> symbol_names = {}) const;  // "fp32[1, 3, s0]"
  friend bool operator==(const TensorType&, const TensorType&) = default;
};

}  // namespace tenon::ir
