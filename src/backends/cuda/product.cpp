#include "backends/cuda/product.h"

#include <algorithm>

#include "base/format.h"

namespace tenon::backends::cuda {
namespace {

Product of_conv(const ir::Task& task, const ir::Window& window) {
  const ir::View& input = task.operands[0];
  Product product{.rows = task.region.loops[0],
                  .columns = task.region.loops[1],
                  .depth = input.shape[1],
                  .input_pitch = input.strides.back(),
                  .weight_pitch = task.operands[1].strides.back()};
  for (int axis = 0; axis < window.rank(); ++axis) {
    product.axes[window.rank() - 1 - axis] = {
        input.shape[axis + 2],  window.output[axis],      window.kernel[axis],    window.strides[axis],
        window.dilations[axis], window.pads_before[axis], window.pads_after[axis]};
  }
  return product;
}

Product of_matmul(const ir::View& left, const ir::View& right) {
  const size_t batch_axes = right.shape.size() - 2;
  const auto row_axes = std::span(left.shape).first(left.shape.size() - 1).subspan(batch_axes);
  return {.batches = ir::product(std::span(right.shape).first(batch_axes)),
          .rows = ir::product(row_axes),
          .columns = right.shape.back(),
          .depth = left.shape.back(),
          .input_pitch = left.strides[left.shape.size() - 2],
          .weight_pitch = right.strides.back()};
}

}  // namespace

bool Product::is_pointwise() const {
  return std::ranges::all_of(axes, [](const Axis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_before == 0 && axis.output == axis.input;
  });
}

std::optional<Product> as_product(const ir::Task& task) {
  const ir::NodePrecision& precision = task.precision;
  const bool is_float_product = (precision.operands == DType::kFp16 || precision.operands == DType::kFp32) &&
                                precision.accumulation == DType::kFp32;
  const auto is_empty = [](const ir::View& view) { return ir::product(view.shape) == 0; };
  if (!is_float_product || task.wide_indices || std::ranges::any_of(task.operands, is_empty))
    return std::nullopt;

  Product product;
  if (const auto* conv = task.anchor_as<ir::Conv>();
      conv != nullptr && conv->groups == 1 && conv->window.rank() <= 3) {
    product = of_conv(task, conv->window);
  } else if (task.anchor_as<ir::MatMul>() != nullptr) {
    product = of_matmul(task.operands[0], task.operands[1]);
  } else {
    return std::nullopt;
  }
  product.math = precision.operands == DType::kFp16 ? Math::kFp16
                 : precision.tf32                   ? Math::kTf32
                                                    : Math::kFp32;
  return product;
}

std::string math_name(Math math) {
  return std::array{"Math::kFp32", "Math::kTf32", "Math::kFp16"}[static_cast<int>(math)];
}

std::string write_product(KernelWriter& kernel, const Product& product) {
  const auto list = [&](const ir::Shape& sizes) {
    std::vector<std::string> texts;
    for (const ir::Dim& size : sizes) texts.push_back(kernel.size(size));
    return fmt::format("{}", fmt::join(texts, ", "));
  };
  std::string text = list({product.batches, product.rows, product.columns, product.depth});
  for (const Product::Axis& axis : product.axes) {
    text += fmt::format(", {{{}}}", list({axis.input, axis.output, axis.kernel, axis.stride, axis.dilation,
                                          axis.pad_before}));
  }
  return fmt::format("Product{{{}}}", text);
}

Bytes interleave_weights(const ir::Tensor& weights, bool is_conv, int64_t columns, int64_t pitch) {
  const ir::Extents& shape = weights.shape();
  const int64_t present = is_conv ? shape.front() : shape.back();
  const int64_t taps = is_conv ? ir::product(std::span(shape).subspan(2)) : 1;
  const int64_t depth = weights.size() / present / taps;
  const int64_t element = size_of(weights.dtype());
  const int64_t column_bytes = taps * pitch * element;
  const auto packed = allocate_zeroed(columns * column_bytes);
  for (int64_t column = 0; column < present; ++column) {
    const std::byte* from = weights.bytes().data() + column * (is_conv ? depth * taps : 1) * element;
    ir::copy_strided(weights.dtype(), {taps, depth}, from, {1, is_conv ? taps : present},
                     packed.get() + interleaved(column) * column_bytes, {pitch, 1});
  }
  return {packed, static_cast<size_t>(columns * column_bytes)};
}

}  // namespace tenon::backends::cuda
