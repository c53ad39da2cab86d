#pragma once

#include "import/onnx/expr.h"

namespace tenon::onnx {

// NumPy's matmul. A vector is a row on the left and a column on the right, and the result lacks that axis.
Expr multiply(const Expr& a, const Expr& b);

}  // namespace tenon::onnx
