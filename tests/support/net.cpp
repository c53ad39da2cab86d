#include "support/net.h"

#include <cmath>

#include "base/error.h"

namespace tenon::test {

using ir::Dim;
using ir::Extents;
using ir::Shape;
using ir::Tensor;
using ir::Value;

Tensor random_tensor(std::mt19937& engine, DType dtype, const Extents& shape, Spread spread) {
  if (dtype == DType::kBool) spread = {0, 1};
  const double width = spread.high - spread.low + (is_float(dtype) ? 0 : 1);
  std::vector<double> values(ir::product(shape));
  for (double& value : values) {
    value = spread.low + static_cast<double>(engine()) * 0x1p-32 * width;
    if (!is_float(dtype)) value = std::floor(value);
  }
  return Tensor::from(dtype, shape, values);
}

Dim Net::size(std::string name, Extents values) {
  if (graph.symbols.empty()) runs_.resize(values.size());
  TENON_ASSERT(runs_.size() == values.size());
  for (size_t run = 0; run < values.size(); ++run) runs_[run].push_back(values[run]);
  return graph.add_symbol(std::move(name));
}

Value Net::input(Shape shape, DType dtype, Spread spread) {
  feeds_.push_back({spread});
  return graph.add_input(fmt::format("x{}", graph.inputs().size()), {dtype, std::move(shape)});
}

Value Net::input_of(const Tensor& values) {
  const Value value = input(values.type().shape, values.dtype());
  feeds_.back().values = values;
  return value;
}

std::vector<Tensor> Net::sample_inputs(const ir::Bindings& bindings) {
  std::vector<Tensor> samples;
  for (const Feed& feed : feeds_) {
    const ir::TensorType& type = graph.type(graph.inputs()[samples.size()].value);
    samples.push_back(
        feed.values ? *feed.values
                    : random_tensor(engine_, type.dtype, ir::evaluate(type.shape, bindings), feed.spread));
  }
  return samples;
}

Value Net::output(Value value) {
  const std::string from =
      graph.producer(value) == nullptr ? "input" : graph.layers[graph.position(value)].name;
  graph.add_output(fmt::format("y{} ({})", graph.outputs().size(), from), value);
  return value;
}

Value Net::weights(const Extents& shape, DType dtype, int64_t terms) {
  if (!is_float(dtype)) return node(ir::Constant{random_tensor(engine_, dtype, shape, {-9, 9})});
  const double unit = std::ldexp(1.0 / 64, -std::ilogb(std::max<int64_t>(terms, 1)) / 2);
  std::vector<double> values(ir::product(shape));
  for (double& value : values) value = static_cast<double>(between(-127, 127)) * unit;
  return node(ir::Constant{Tensor::from(dtype, shape, values)});
}

Value Net::scalar(double value, DType dtype) {
  return node(ir::Constant{Tensor::from(dtype, {}, std::vector{value})});
}

Value Net::node(ir::Op op, std::vector<Value> inputs) {
  const auto* elementwise = std::get_if<ir::Elementwise>(&op);
  const std::string kind(elementwise != nullptr ? name_of(elementwise->op) : ir::op_name(op));
  const int layer = static_cast<int>(graph.layers.size());
  graph.layers.push_back({fmt::format("{}_{}", kind, layer), kind});
  return graph.add(std::move(op), std::move(inputs), {layer});
}

Value Net::apply(ir::ScalarOp op, std::vector<Value> inputs) {
  size_t rank = 0;
  for (const Value input : inputs) rank = std::max(rank, shape(input).size());
  for (Value& input : inputs) {
    Shape raised = shape(input);
    if (raised.size() == rank) continue;
    raised.insert(raised.begin(), rank - raised.size(), 1);
    const Tensor* constant = graph.constant(input);
    input = constant != nullptr ? node(ir::Constant{constant->reshaped(ir::evaluate(raised))})
                                : reshape(input, raised);
  }
  return node(ir::Elementwise{op}, std::move(inputs));
}

Value Net::along(Value x, int axis) {
  Extents sizes(shape(x).size(), 1);
  sizes[axis] = shape(x)[axis].constant();
  return weights(sizes, dtype(x));
}

Value Net::slice(Value x, int axis, const Dim& start, const Dim& count, int64_t step) {
  ir::Slice op{Shape(shape(x).size()), Extents(shape(x).size(), 1), shape(x)};
  op.starts[axis] = start;
  op.steps[axis] = step;
  op.shape[axis] = count;
  return node(std::move(op), {x});
}

Value Net::pad(Value x, Shape before, Shape after, double fill) {
  return node(ir::Pad{std::move(before), std::move(after)}, {x, scalar(fill, dtype(x))});
}

Value Net::reduce(Value x, ir::ReduceKind kind, Extents axes) {
  return node(ir::Reduce{kind, std::move(axes)}, {x});
}

ir::Window Net::window(Value x, const Sliding& sliding) const {
  const size_t rank = shape(x).size() - 2;
  const auto each = [&](const Extents& list) { return list.size() == 1 ? Extents(rank, list[0]) : list; };
  ir::Window window{each(sliding.kernel), each(sliding.strides), each(sliding.dilations),
                    ir::to_shape(each(sliding.before)),
                    ir::to_shape(each(sliding.after.empty() ? sliding.before : sliding.after))};
  for (size_t axis = 0; axis < rank; ++axis) {
    const Dim room = shape(x)[axis + 2] + window.pads_before[axis] + window.pads_after[axis] -
                     (window.kernel[axis] - 1) * window.dilations[axis] - 1;
    const Dim stride = window.strides[axis];
    window.output.push_back((sliding.rounds_up ? ir::ceil_div(room, stride) : ir::floor_div(room, stride)) +
                            1);
  }
  return window;
}

Value Net::conv(Value x, int64_t channels, const Sliding& sliding, int64_t groups) {
  const ir::Conv op{window(x, sliding), groups};
  Extents sizes = op.window.kernel;
  sizes.insert(sizes.begin(), {channels, shape(x)[1].constant() / groups});
  return node(op, {x, weights(sizes, dtype(x), ir::product(std::span(sizes).subspan(1)))});
}

Value Net::depthwise(Value x, const Sliding& sliding) {
  const int64_t channels = shape(x)[1].constant();
  return conv(x, channels, sliding, channels);
}

Value Net::pool(Value x, ir::PoolKind kind, const Sliding& sliding) {
  return node(ir::Pool{kind, window(x, sliding)}, {x});
}

Value Net::linear(Value x, int64_t columns) {
  const int64_t depth = shape(x).back().constant();
  return matmul(x, weights({depth, columns}, dtype(x), depth));
}

}  // namespace tenon::test
