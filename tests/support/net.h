#pragma once

#include <random>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace tenon::test {

// A list with one entry applies to every spatial axis.
struct Sliding {
  ir::Extents kernel{1}, strides{1}, dilations{1};
  ir::Extents before{0}, after;  // Without `after`, both sides are padded alike.
  bool rounds_up = false;        // The last window may overhang the pads.
};

// Uniform values. Integers include both ends.
struct Spread {
  double low = -1, high = 1;
};

ir::Tensor random_tensor(std::mt19937& engine, DType dtype, const ir::Extents& shape, Spread spread = {});

// Writes small graphs with seeded weights and inputs. Each node gets a layer named like "conv_3".
class Net {
 public:
  explicit Net(uint32_t seed = 1) : engine_(seed) {}

  ir::Graph graph;

  int64_t between(int64_t low, int64_t high) { return low + engine_() % (high - low + 1); }
  bool one_in(int64_t odds) { return between(1, odds) == 1; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

  // A dynamic size, with its value in each run. The first is the typical one.
  ir::Dim size(std::string name, ir::Extents values);
  const std::vector<ir::Bindings>& runs() const { return runs_; }

  ir::Value input(ir::Shape shape, DType dtype = DType::kFp32, Spread spread = {});
  ir::Value input_of(const ir::Tensor& values);
  std::vector<ir::Tensor> sample_inputs(const ir::Bindings& bindings);
  ir::Value output(ir::Value value);

  // Multiples of a power of two with few digits, which every floating-point type holds exactly. They are
  // small enough that a sum of `terms` products stays near 1.
  ir::Value weights(const ir::Extents& shape, DType dtype = DType::kFp32, int64_t terms = 1);
  ir::Value scalar(double value, DType dtype = DType::kFp32);

  // These are copies, since adding a node moves the graph's own.
  ir::Shape shape(ir::Value x) const { return graph.shape(x); }
  DType dtype(ir::Value x) const { return graph.type(x).dtype; }

  ir::Value node(ir::Op op, std::vector<ir::Value> inputs = {});
  // Broadcasts as NumPy does.
  ir::Value apply(ir::ScalarOp op, std::vector<ir::Value> inputs);
  ir::Value add(ir::Value a, ir::Value b) { return apply(ir::ScalarOp::kAdd, {a, b}); }
  ir::Value mul(ir::Value a, ir::Value b) { return apply(ir::ScalarOp::kMul, {a, b}); }
  ir::Value relu(ir::Value x) { return apply(ir::ScalarOp::kMax, {x, scalar(0, dtype(x))}); }
  ir::Value silu(ir::Value x) { return mul(x, apply(ir::ScalarOp::kSigmoid, {x})); }
  // Weights that vary along one axis of `x`.
  ir::Value along(ir::Value x, int axis);
  ir::Value bias(ir::Value x, int axis = 1) { return add(x, along(x, axis)); }

  ir::Value cast(ir::Value x, DType to) { return node(ir::Cast{to}, {x}); }
  ir::Value reshape(ir::Value x, ir::Shape shape) { return node(ir::Reshape{std::move(shape)}, {x}); }
  ir::Value transpose(ir::Value x, ir::Extents order) { return node(ir::Transpose{std::move(order)}, {x}); }
  ir::Value slice(ir::Value x, int axis, const ir::Dim& start, const ir::Dim& count, int64_t step = 1);
  ir::Value concat(std::vector<ir::Value> parts, int axis) {
    return node(ir::Concat{axis}, std::move(parts));
  }
  ir::Value pad(ir::Value x, ir::Shape before, ir::Shape after, double fill = 0);
  ir::Value gather(ir::Value x, ir::Value indices, int axis) { return node(ir::Gather{axis}, {x, indices}); }
  ir::Value reduce(ir::Value x, ir::ReduceKind kind, ir::Extents axes);
  ir::Value softmax(ir::Value x, int axis) { return node(ir::Softmax{axis}, {x}); }

  ir::Window window(ir::Value x, const Sliding& sliding) const;
  ir::Value conv(ir::Value x, int64_t channels, const Sliding& sliding = {}, int64_t groups = 1);
  ir::Value depthwise(ir::Value x, const Sliding& sliding);
  ir::Value pool(ir::Value x, ir::PoolKind kind, const Sliding& sliding);
  ir::Value matmul(ir::Value a, ir::Value b) { return node(ir::MatMul{}, {a, b}); }
  ir::Value linear(ir::Value x, int64_t columns);

 private:
  struct Feed {
    Spread spread;
    std::optional<ir::Tensor> values;
  };

  std::mt19937 engine_;
  std::vector<Feed> feeds_;
  std::vector<ir::Bindings> runs_{ir::Bindings()};
};

// A window that keeps the size, or divides it by the stride.
inline Sliding same(int64_t kernel, int64_t stride = 1) {
  return {.kernel = {kernel}, .strides = {stride}, .before = {kernel / 2}};
}

}  // namespace tenon::test
