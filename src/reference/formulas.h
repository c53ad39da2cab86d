#pragma once

// The interpreter for small tensors of whole numbers whose elements are formulas in the symbols. It lets the
// shape arithmetic of a model be done before any size is known.

#include <optional>
#include <span>

#include "ir/ops.h"

namespace tenon::reference {

inline constexpr int64_t kMaxFormulas = 1024;

// Whether a tensor of this type is small enough, and of a fixed shape.
bool fits_formulas(const ir::TensorType& type);

// Whether evaluating the op needs bindings.
bool uses_symbols(const ir::Op& op);

// Nothing if the tensor is too large, or holds anything but whole numbers.
std::optional<ir::Sizes> to_formulas(const ir::Tensor& tensor);

// The contents of the op's result, which is of type `result`, if formulas can express them. A formula is
// taken to fit any signed type of 32 bits or more.
std::optional<ir::Sizes> evaluate_formulas(const ir::Op& op, std::span<const ir::Sizes> operands,
                                           const ir::TensorType& result);

// 1 where a < b, and otherwise 0.
ir::Dim is_below(const ir::Dim& a, const ir::Dim& b);

}  // namespace tenon::reference
