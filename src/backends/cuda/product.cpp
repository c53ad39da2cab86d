#include "backends/cuda/product.h"

#include <algorithm>

#include "base/format.h"

namespace tenon::backends::cuda {
namespace {

bool suits_tiles(const ir::Task& task) {
  const auto is_empty = [](const ir::View& view) { return ir::product(view.shape) == 0; };
  const bool sums_floats = is_float(task.precision.operands) && task.precision.accumulation == DType::kFp32;
  return (sums_floats || task.precision.multiplies_codes()) && !task.wide_indices &&
         std::ranges::none_of(task.operands, is_empty);
}

Product of_window(const ir::Task& task, const ir::Window& window) {
  const ir::View& input = task.operands[0];
  Product product{.math = math_of(task),
                  .rows = task.region.loops[0],
                  .columns = task.region.loops[1],
                  .depth = 1,
                  .input_pitch = input.strides.back()};
  for (int axis = 0; axis < window.rank(); ++axis) {
    product.axes[window.rank() - 1 - axis] = {
        input.shape[axis + 2],  window.output[axis],      window.kernel[axis],    window.strides[axis],
        window.dilations[axis], window.pads_before[axis], window.pads_after[axis]};
  }
  return product;
}

Product of_conv(const ir::Task& task, const ir::Conv& conv) {
  Product product = of_window(task, conv.window);
  product.depth = task.operands[1].shape[1];
  product.weight_pitch = task.operands[1].strides.back();
  product.groups = conv.groups;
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

Math math_of(const ir::Task& task) {
  const ir::NodePrecision& precision = task.precision;
  if (precision.operands == DType::kFp8E4M3Fn) return Math::kFp8;
  if (precision.multiplies_codes())
    return task.operands[0].dtype == DType::kInt8 ? Math::kInt8 : Math::kUint8;
  if (precision.operands == DType::kFp16) return Math::kFp16;
  if (precision.operands == DType::kBf16) return Math::kBf16;
  return precision.tf32 ? Math::kTf32 : Math::kFp32;
}

std::optional<Product> as_product(const ir::Task& task) {
  if (!suits_tiles(task)) return std::nullopt;
  if (task.anchor_as<ir::MatMul>() != nullptr) {
    Product product = of_matmul(task.operands[0], task.operands[1]);
    product.math = math_of(task);
    return product;
  }
  const auto* conv = task.anchor_as<ir::Conv>();
  if (conv == nullptr || conv->window.rank() > 3) return std::nullopt;
  const Product product = of_conv(task, *conv);
  // The weights of groups lie as tiles need them only once they are packed.
  const bool has_tiles = conv->groups == 1 ||
                         (task.operands[1].is_constant &&
                          ir::fills_tiles(product.depth.constant(), product.columns.constant() / conv->groups,
                                          product.operand_type()));
  return has_tiles ? std::optional(product) : std::nullopt;
}

std::optional<Product> as_depthwise(const ir::Task& task) {
  const auto* conv = task.anchor_as<ir::Conv>();
  if (conv == nullptr || conv->groups == 1 || conv->window.rank() > 2 || !suits_tiles(task))
    return std::nullopt;
  const Product product = of_conv(task, *conv);
  return product.depth == 1 && product.columns == conv->groups ? std::optional(product) : std::nullopt;
}

std::optional<Product> as_max_pool(const ir::Task& task) {
  const auto* pool = task.anchor_as<ir::Pool>();
  if (pool == nullptr || pool->kind != ir::PoolKind::kMax || pool->window.rank() > 2 || !suits_tiles(task))
    return std::nullopt;
  return of_window(task, pool->window);
}

std::string math_name(Math math) {
  return std::array{"Math::kFp32", "Math::kTf32",  "Math::kFp16", "Math::kBf16",
                    "Math::kInt8", "Math::kUint8", "Math::kFp8"}[static_cast<int>(math)];
}

std::string write_rows(KernelWriter& kernel, int operand, const ir::Dim& pitch) {
  const std::string first = kernel.pointer(operand);
  // Elsewhere E4M3 is carried as plain bytes.
  if (kernel.task().precision.operands == DType::kFp8E4M3Fn)
    return fmt::format("Rows<e4m3>{{reinterpret_cast<const e4m3*>({}), {}}}", first, kernel.size(pitch));
  return fmt::format("Rows<{}>{{{}, {}}}", type_name(kernel.task().operands[operand].dtype), first,
                     kernel.size(pitch));
}

std::string write_window_block(const Product& product, int height, int width) {
  const auto taps = [](const Product::Axis& axis) {
    return fmt::format("{{0, 0, {}, {}, {}, 0}}", axis.kernel, axis.stride, axis.dilation);
  };
  return fmt::format(
      "struct Block {{ static constexpr int kHeight = {}, kWidth = {}; static constexpr Axis kX = {}, kY = "
      "{}; }};",
      height, width, taps(product.axes[0]), taps(product.axes[1]));
}

std::string write_product(KernelWriter& kernel, const Product& product) {
  const auto list = [&](const ir::Shape& sizes) { return kernel.sizes(sizes); };
  std::string text = list({product.batches, product.rows, product.columns, product.depth, product.groups});
  for (const Product::Axis& axis : product.axes) {
    text += fmt::format(", {{{}}}", list({axis.input, axis.output, axis.kernel, axis.stride, axis.dilation,
                                          axis.pad_before}));
  }
  return fmt::format("Product{{{}, {}}}", text, kernel.direction());
}

Bytes interleave_weights(const ir::Tensor& weights, bool is_conv, int64_t columns, int64_t pitch, int lanes) {
  const ir::Extents& shape = weights.shape();
  const int64_t present = is_conv ? shape.front() : shape.back();
  const int64_t taps = is_conv ? ir::product(std::span(shape).subspan(2)) : 1;
  const int64_t depth = weights.size() / present / taps;
  const int64_t element = size_of(weights.dtype());
  const int64_t column_bytes = taps * pitch * element;
  const auto packed = allocate_zeroed(columns * column_bytes);
  const ir::Tensor by_column =
      is_conv ? weights
              : ir::read_strided(weights.dtype(), {present, depth}, weights.bytes().data(), {1, present});
  for (int64_t column = 0; column < present; ++column) {
    const std::byte* from = by_column.bytes().data() + column * depth * taps * element;
    ir::copy_strided(weights.dtype(), {taps, depth}, from, {1, taps},
                     packed.get() + interleaved(column, lanes) * column_bytes, {pitch, 1});
  }
  return {packed, static_cast<size_t>(columns * column_bytes)};
}

std::optional<Packing> interleaved_packing(const ir::Task& task, const Product& product, int lanes) {
  if (!task.operands[1].is_constant || product.batches != 1) return std::nullopt;
  return Packing{
      lanes == kInterleavedLanes ? "interleaved" : fmt::format("interleaved by {}", lanes),
      [product, lanes, is_conv = task.anchor_as<ir::Conv>() != nullptr](const ir::Tensor& weights) {
        return interleave_weights(weights, is_conv, packed_columns(product), packed_pitch(product), lanes);
      }};
}

}  // namespace tenon::backends::cuda
