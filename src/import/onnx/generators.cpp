// Operators that make a tensor out of attributes and shapes.

#include <algorithm>

#include "base/error.h"
#include "import/onnx/operators.h"

namespace tenon::onnx {
namespace {

using ir::Dim;
using ir::Tensor;

Tensor constant_value(Node& node) {
  if (const auto tensor = node.find<Tensor>("value")) return *tensor;
  if (const auto tensor = node.find<Tensor>("sparse_value")) return *tensor;
  if (const auto one = node.find<int64_t>("value_int"))
    return Tensor::from<int64_t>(DType::kInt64, {}, {*one});
  if (const auto one = node.find<float>("value_float")) return Tensor::from<float>(DType::kFp32, {}, {*one});
  if (const auto list = node.find<std::vector<int64_t>>("value_ints")) {
    return Tensor::from(DType::kInt64, {std::ssize(*list)}, *list);
  }
  if (const auto list = node.find<std::vector<float>>("value_floats")) {
    return Tensor::from(DType::kFp32, {std::ssize(*list)}, *list);
  }
  node.check_all_read();
  throw bad_input("it needs a value, but has none");
}

Expr constant_of_shape(Node& node) {
  const Tensor value = node.find<Tensor>("value").value_or(Tensor::from<float>(DType::kFp32, {}, {0}));
  expect_count("value", value.size(), 1);
  return constant(node.emitter(), value.reshaped({})).broadcast(node.sizes(0));
}

Expr shape_of(Node& node) {
  const ir::Shape shape = node.input(0).shape();
  const int64_t rank = std::ssize(shape);
  const auto clamped = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = clamped(node.integer("start", 0));
  const int64_t end = std::max(start, clamped(node.integer("end", rank)));
  return shape_value(node.emitter(), {shape.begin() + start, shape.begin() + end});
}

Dim range_length(Node& node) {
  const auto scalar = [&](size_t position) { return node.input(position).reshape({}); };
  const auto whole = [&](size_t position) { return node.emitter().known_formulas(scalar(position).value()); };
  require_all(!equal(scalar(2), 0), "a delta that is not zero");
  if (whole(0) && whole(1) && whole(2) && whole(2)->values[0].is_constant()) {
    const Dim distance = whole(1)->values[0] - whole(0)->values[0];
    const int64_t delta = whole(2)->values[0].constant();
    return max(delta > 0 ? ceil_div(distance, delta) : ceil_div(-distance, -Dim(delta)), 0);
  }
  const DType wide = is_float(scalar(0).dtype()) ? DType::kFp64 : DType::kInt64;
  const Expr delta = scalar(2).cast(wide);
  const Expr difference = scalar(1).cast(wide) - scalar(0).cast(wide);
  const Expr distance = maximum(where(delta < 0, -difference, difference), 0);
  const Expr length = is_float(wide) ? ceil(distance / abs(delta)) : (distance + abs(delta) - 1) / abs(delta);
  return read_sizes(length.cast(DType::kInt64)).front();
}

Expr range(Node& node) {
  node.ignore({"stash_type"});  // 16-bit floats are always widened.
  for (size_t position = 0; position < 3; ++position) {
    node.require_equal(ir::product(node.input(position).shape()), 1, "inputs of one element each");
  }
  const Expr start = node.input(0).reshape({});
  return iota(node.emitter(), range_length(node)).cast(start.dtype()) * node.input(2).reshape({}) + start;
}

Expr eye_like(Node& node) {
  const Expr x = node.input(0);
  if (x.rank() != 2) throw bad_input("it needs a matrix, but was given {}", x);
  const std::optional<int64_t> code = node.find<int64_t>("dtype");
  const Expr diagonals = iota(node.emitter(), x.size(1)) - iota(node.emitter(), x.size(0)).along(0, 2);
  return equal(diagonals, size_value(node.emitter(), node.integer("k", 0)))
      .cast(code ? to_dtype(*code) : x.dtype());
}

}  // namespace

std::vector<Operator> generators() {
  return {
      {"Constant",
       [](Node& node) { return constant(node.emitter(), constant_value(node), node.output_name()); }},
      {"ConstantOfShape", constant_of_shape},
      {"EyeLike", eye_like},
      {"Range", range, Arithmetic::kWide},
      {"Shape", shape_of},
      {"Size", [](Node& node) { return size_value(node.emitter(), ir::product(node.input(0).shape())); }},
  };
}

}  // namespace tenon::onnx
