#pragma once

#include "import/onnx/expr.h"

namespace tenon::onnx {

// Integer `indices` into an axis of that size, as int64 positions from its start. One out of range is an
// error at run time, which it might not be once it is summed into a flat position.
Expr checked_positions(const Expr& indices, const ir::Dim& size);

// Each element's index along `axis` is replaced by the one in `indices`, whose shape the result has.
Expr gather_elements(const Expr& x, int64_t axis, const Expr& indices);

}  // namespace tenon::onnx
