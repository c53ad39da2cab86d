// Operators that work out, element by element, where to write.

#include <algorithm>

#include "base/error.h"
#include "import/onnx/gathering.h"
#include "import/onnx/operators.h"

namespace tenon::onnx {
namespace {

using ir::Dim;
using ir::Extents;
using ir::ScatterKind;
using ir::Shape;

ScatterKind reduction(Node& node) {
  const std::string name = node.choice("reduction", {"none", "add", "mul", "min", "max"});
  for (const ScatterKind kind :
       {ScatterKind::kAdd, ScatterKind::kMul, ScatterKind::kMin, ScatterKind::kMax}) {
    if (name == name_of(kind)) return kind;
  }
  return ScatterKind::kReplace;
}

// `rows` are row-major positions in the first `axes` axes of x. There is an update for each.
Expr scatter(ScatterKind kind, const Expr& x, int64_t axes, const Expr& rows, const Expr& updates) {
  if (updates.dtype() != x.dtype())
    throw bad_input("it needs data and updates of one type, but was given {} and {}", x, updates);
  const Shape shape = x.shape();
  const Dim columns = ir::product(std::span(shape).subspan(axes));
  const Dim count = ir::product(rows.shape());
  const DType folded = x.dtype() == DType::kBool ? DType::kInt64 : ir::compute_type(x.dtype());
  const DType dtype = kind == ScatterKind::kReplace ? x.dtype() : folded;
  const Expr list = rows.reshape({count});
  return x.cast(dtype)
      .reshape({ir::product(std::span(shape).first(axes)), columns})
      .apply(ir::Scatter{kind},
             {updates.cast(dtype).reshape({count, columns}), list, list.apply(ir::Sort{count})})
      .reshape(shape)
      .cast(x.dtype());
}

Expr scatter_elements(Node& node) {
  const Expr x = node.input_of_rank(0, 1);
  const Expr indices = node.input(1);
  const Expr updates = node.input(2).with_sizes(indices.shape(), "updates in the shape of its indices");
  const Expr positions = iota(node.emitter(), ir::product(x.shape())).reshape(x.shape());
  const int64_t axis = to_axis(node.integer("axis", 0), x.rank());
  return scatter(reduction(node), x, x.rank(), gather_elements(positions, axis, indices), updates);
}

Expr scatter_nd(Node& node) {
  const Expr x = node.input_of_rank(0, 1);
  const Expr tuples = node.input_of_rank(1, 1);
  const int last = tuples.rank() - 1;
  const Dim width = tuples.size(last);
  if (!width.is_constant() || width.constant() > x.rank()) {
    throw bad_input("its indices need a last axis of a fixed size of at most {}, but are {}", x.rank(),
                    tuples);
  }
  Shape shape = tuples.shape();
  shape.pop_back();
  Expr rows = size_value(node.emitter(), 0).broadcast(shape);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (axis >= width.constant()) {
      shape.push_back(x.size(axis));
      continue;
    }
    const Expr index = checked_positions(tuples.slice(last, axis, 1).squeeze({last}), x.size(axis));
    rows = axis == 0 ? index : rows * size_value(node.emitter(), x.size(axis)) + index;
  }
  const Expr updates = node.input(2).with_sizes(shape, "an update for each index");
  return scatter(reduction(node), x, width.constant(), rows, updates);
}

// Each place can tell which update it gets, so this is a gather.
Expr tensor_scatter(Node& node) {
  const Expr cache = node.input_of_rank(0, 2);
  const Expr update = node.input(1);
  const int64_t axis = to_axis(node.integer("axis", -2), cache.rank());
  if (axis == 0) throw bad_input("its axis must not be the batch axis");
  const Expr both = concat({cache, update}, axis);
  node.require_at_most(update.size(axis), cache.size(axis), "an update that is no longer than its cache");
  const Expr capacity = size_value(node.emitter(), cache.size(axis));
  const Expr length = size_value(node.emitter(), update.size(axis));

  Expr starts = capacity.scalar(0);
  if (const std::optional<Expr> given = node.optional_input(2))
    starts = given->with_sizes({cache.size(0)}, "a write index for each batch entry").along(0, cache.rank());
  const bool wraps = node.choice("mode", {"linear", "circular"}) == "circular";
  if (!wraps)
    starts =
        checked_positions(where(starts < 0, capacity + 1, starts), cache.size(axis) - update.size(axis) + 1);
  const Expr places = iota(node.emitter(), cache.size(axis)).along(axis, cache.rank());
  const Expr offsets = wraps ? (places - starts % capacity + capacity) % capacity : places - starts;
  const Expr sources = where((offsets >= 0) & (offsets < length), capacity + offsets, places);
  return gather_elements(both, axis, sources.broadcast(cache.shape()));
}

Extents list_attribute(Node& node, std::string_view name, size_t count, int64_t least) {
  const Extents values = node.find<Extents>(name).value_or(Extents(count, least));
  expect_count(name, values.size(), count);
  if (std::ranges::any_of(values, [&](int64_t value) { return value < least; }))
    throw bad_input("its {} must be at least {}, but are {}", name, least, bracketed(values));
  return values;
}

Expr max_unpool(Node& node) {
  const Expr x = node.input_of_rank(0, 3);
  const size_t axes = x.rank() - 2;
  node.required<Extents>("kernel_shape");
  const Extents kernel = list_attribute(node, "kernel_shape", axes, 1);
  const Extents strides = list_attribute(node, "strides", axes, 1);
  const Extents pads = list_attribute(node, "pads", 2 * axes, 0);
  Shape shape = x.shape();
  for (size_t axis = 0; axis < axes; ++axis) {
    shape[axis + 2] = (shape[axis + 2] - 1) * strides[axis] + kernel[axis] - pads[axis] - pads[axis + axes];
  }
  node.fix_length(2, x.rank());
  if (node.optional_input(2)) shape = node.sizes(2);
  expect_count("output_shape", shape.size(), x.rank());
  for (const Dim& size : shape) node.require_at_most(0, size, "pads that are smaller than its output");
  const Expr indices = node.input(1).with_sizes(x.shape(), "an index for each element");
  return scatter(ScatterKind::kReplace, x.scalar(0).broadcast(shape), x.rank(),
                 checked_positions(indices, ir::product(shape)), x);
}

// One axis after another, each pixel sums the taps that land on it.
Expr columns_to_image(Node& node) {
  const Expr x = node.input(0);
  if (x.rank() != 3) throw bad_input("it needs an input of 3 axes, but was given {}", x);
  const Shape image = node.sizes(1);
  const Shape block = node.sizes(2);
  const auto axes = std::ssize(image);
  expect_count("block_shape", block.size(), axes);
  const Extents strides = list_attribute(node, "strides", axes, 1);
  const Extents dilations = list_attribute(node, "dilations", axes, 1);
  const Extents pads = list_attribute(node, "pads", 2 * axes, 0);

  Shape windows;
  Extents interleaving{0, 1};
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Dim room = image[axis] + pads[axis] + pads[axis + axes] - (block[axis] - 1) * dilations[axis] - 1;
    node.require_at_most(1, block[axis], "a block that is not empty");
    node.require_at_most(0, room, "a block that fits the padded image");
    windows.push_back(floor_div(room, strides[axis]) + 1);
    interleaving.insert(interleaving.end(), {2 + axis, 2 + axes + axis});
  }
  Shape channels = block;
  channels.insert(channels.begin(), floor_div(x.size(1), ir::product(block)));
  Expr y = x.split(2, windows).split(1, channels).transpose(interleaving);
  for (int64_t axis = 0; axis < axes; ++axis) {
    const auto number = [&](const Dim& value) { return size_value(node.emitter(), value); };
    const Expr taps = iota(node.emitter(), block[axis]).along(0, 2);
    const Expr offsets =
        iota(node.emitter(), image[axis]) + number(pads[axis]) - taps * number(dilations[axis]);
    const Expr window = offsets / number(strides[axis]);
    const Expr lands =
        (offsets >= 0) & equal(offsets % number(strides[axis]), 0) & (window < number(windows[axis]));
    const Expr terms =
        y.merge(axis + 2, axis + 4).gather(axis + 2, where(lands, taps * number(windows[axis]) + window, 0));
    Shape mask(terms.rank(), 1);
    mask[axis + 2] = block[axis];
    mask[axis + 3] = image[axis];
    const DType summed = x.dtype() == DType::kBool ? DType::kInt64 : x.dtype();
    y = where(lands.reshape(mask), terms.cast(summed), 0)
            .reduce(ir::ReduceKind::kSum, {axis + 2})
            .squeeze({axis + 2});
  }
  return y.cast(x.dtype());
}

}  // namespace

std::vector<Operator> scattering() {
  return {
      {"Col2Im", columns_to_image, Arithmetic::kWide},
      {"MaxUnpool", max_unpool},
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_nd},
      {"TensorScatter", tensor_scatter},
  };
}

}  // namespace tenon::onnx
