#include "import/onnx/products.h"

#include <algorithm>

#include "base/error.h"
#include "import/onnx/operators.h"

namespace tenon::onnx {
namespace {

using ir::Shape;

// NumPy's matmul, for operands of rank 2 or more.
Expr multiply_matrices(const Expr& a, const Expr& b) {
  Shape left = a.shape();
  Shape right = b.shape();
  left.back() = right[right.size() - 2] = simpler(left.back(), right[right.size() - 2]);
  constexpr std::string_view kNeed = "as many columns on the left as rows on the right";
  const Expr rows = a.with_sizes(left, kNeed);
  const Expr columns = b.with_sizes(right, kNeed);

  const Shape right_batch(right.begin(), right.end() - 2);
  const Shape batch = broadcast_shapes(a.emitter(), {left.begin(), left.end() - 2}, right_batch);
  const auto batched = [&](const Shape& shape) {
    Shape result = batch;
    result.insert(result.end(), shape.end() - 2, shape.end());
    return result;
  };
  const bool is_one_matrix = ir::product(right_batch) == 1;
  const Expr second =
      is_one_matrix ? columns.reshape({right.end() - 2, right.end()}) : columns.broadcast(batched(right));
  return rows.broadcast(batched(left)).apply(ir::MatMul{}, {second});
}

Expr transposed_if(bool transposes, const Expr& x) {
  if (!transposes || x.rank() < 2) return x;
  ir::Extents permutation = axes_between(0, x.rank());
  std::swap(permutation[x.rank() - 2], permutation.back());
  return x.transpose(permutation);
}

Expr scaled(const Expr& x, double factor) {
  if (factor == 1) return x;
  return is_float(x.dtype()) ? x * factor : (x.cast(DType::kFp64) * factor).cast(x.dtype());
}

Expr gemm(Node& node) {
  const Expr a = transposed_if(node.flag("transA"), node.input_of_rank(0, 1));
  const Expr b = transposed_if(node.flag("transB"), node.input_of_rank(1, 2));
  const Expr product = scaled(multiply(a, b), node.real("alpha", 1));
  const std::optional<Expr> c = node.optional_input(2);
  const double beta = node.real("beta", 1);
  return c && beta != 0 ? product + scaled(*c, beta) : product;
}

// Each token is multiplied by the matrices that it selects.
Expr grouped_matmul(Node& node) {
  const Expr x = node.input(0);
  const Expr matrices = transposed_if(node.flag("transB"), node.input(1));
  const Expr groups = node.input(2);
  if (x.rank() != 2 || matrices.rank() != 3 || groups.rank() != 2)
    throw bad_input("it needs inputs of 2, 3 and 2 axes, but was given {}, {} and {}", x, matrices, groups);
  const Expr y = multiply(x.split(0, {x.size(0), 1, 1}), matrices.gather(0, groups)).squeeze({2});
  const std::optional<Expr> bias = node.optional_input(3);
  return bias ? y + bias->gather(0, groups) : y;
}

}  // namespace

Expr multiply(const Expr& a, const Expr& b) {
  const Expr product =
      multiply_matrices(a.rank() == 1 ? a.with_rank(2) : a, b.rank() == 1 ? b.along(0, 2) : b);
  ir::Extents added;
  if (a.rank() == 1) added.push_back(product.rank() - 2);
  if (b.rank() == 1) added.push_back(product.rank() - 1);
  return product.squeeze(added);
}

std::vector<Operator> products() {
  return {
      {"Gemm", gemm},
      {"GroupedMatMul", grouped_matmul},
      {"MatMul", [](Node& node) { return multiply(node.input_of_rank(0, 1), node.input_of_rank(1, 1)); }},
  };
}

}  // namespace tenon::onnx
