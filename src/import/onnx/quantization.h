#pragma once

// The vocabulary of the operators on quantised tensors.

#include "import/onnx/node.h"

namespace tenon::onnx {

// How integers or codes map to real numbers. Both parts broadcast against the tensor.
struct Scaling {
  Expr scale;
  std::optional<Expr> zero;
};

// From the inputs at `position` and after it, which hold one value, or a vector of them for `axis` of `x`. A
// scale of a higher rank stays as it is.
Scaling read_scaling(Node& node, size_t position, const Expr& x, int64_t axis);
// The same, where they must hold one value.
Scaling read_scaling(Node& node, size_t position);

Expr quantize(const Expr& x, const Scaling& scaling, DType to, bool saturates = true);
Expr dequantize(const Expr& x, const Scaling& scaling);

// The input at `position`, dequantised by the two after it.
Expr real_input(Node& node, size_t position);
Expr real_input(Node& node, size_t position, int64_t axis);
// `y`, quantised by the input at `position` and the next. Without a zero point, the type is `otherwise`.
Expr quantized_result(Node& node, const Expr& y, size_t position, DType otherwise);

// QLinearConv, with `x` in place of its first input.
Expr quantized_conv(Node& node, const Expr& x);

// The values of a compact type as FP32, which holds them all. Any other tensor stays as it is.
Expr uncompacted(const Expr& x);

}  // namespace tenon::onnx
