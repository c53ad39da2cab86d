// The random operators. Each number is a hash of the node's seed and the element's position, so every device
// and the reference draw the same ones, in any order, and every run repeats them.

#include <bit>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "base/hash.h"
#include "import/onnx/flow.h"
#include "import/onnx/operators.h"

namespace tenon::onnx {
namespace {

using ir::ScalarOp;
using ir::Shape;

Expr word(Emitter& emitter, uint64_t bits) {
  return constant(emitter, ir::Tensor::from<int64_t>(DType::kUint64, {}, {std::bit_cast<int64_t>(bits)}));
}

// SplitMix64, as a function of its counter.
Expr hashed(const Expr& counter, const Expr& seed) {
  const auto folded = [](const Expr& x, double shift) {
    return elementwise(ScalarOp::kXor, x, elementwise(ScalarOp::kShiftRight, x, shift));
  };
  Emitter& emitter = counter.emitter();
  Expr state = (counter + 1) * word(emitter, 0x9e3779b97f4a7c15) + seed;
  state = folded(state, 30) * word(emitter, 0xbf58476d1ce4e5b9);
  state = folded(state, 27) * word(emitter, 0x94d049bb133111eb);
  return folded(state, 31);
}

class Generator {
 public:
  // Nodes without a seed differ by the names of their outputs.
  template <class Seed>
  Generator(Node& node, std::optional<Seed> seed)
      : emitter_(node.emitter()), name_(seed ? fmt::format("seed {}", *seed) : "of " + node.output_name()) {}
  explicit Generator(Node& node) : Generator(node, node.find<float>("seed")) {}

  // Strictly between 0 and 1, and in FP32 unless `dtype` is FP64.
  Expr uniform(const Shape& shape, DType dtype) {
    const DType real = dtype == DType::kFp64 ? dtype : DType::kFp32;
    const int digits = real == DType::kFp64 ? 52 : 23;
    Expr seed = word(emitter_, hash_of(fmt::format("draw {} {}", draws_++, name_)).low);
    for (const Expr& trip : trip_numbers(emitter_)) seed = hashed(trip.cast(DType::kUint64), seed);
    const Expr bits = hashed(iota(emitter_, ir::product(shape)).cast(DType::kUint64), seed);
    const Expr steps = elementwise(ScalarOp::kShiftRight, bits, 64 - digits).cast(real);
    return ((steps + 0.5) * std::ldexp(1.0, -digits)).reshape(shape);
  }

  // By the method of Box and Muller.
  Expr normal(const Shape& shape, DType dtype) {
    const Expr radius = sqrt(log(uniform(shape, dtype)) * -2);
    return radius * cos(uniform(shape, dtype) * (2 * std::numbers::pi));
  }

 private:
  Emitter& emitter_;
  std::string name_;
  int draws_ = 0;
};

DType result_type(Node& node, DType otherwise) {
  const std::optional<int64_t> code = node.find<int64_t>("dtype");
  return code ? to_dtype(*code) : otherwise;
}

using Distribution = Expr (*)(Node& node, const Shape& shape, DType dtype);

Expr uniform(Node& node, const Shape& shape, DType dtype) {
  const double low = node.real("low", 0);
  return Generator(node).uniform(shape, dtype) * (node.real("high", 1) - low) + low;
}

Expr normal(Node& node, const Shape& shape, DType dtype) {
  return Generator(node).normal(shape, dtype) * node.real("scale", 1) + node.real("mean", 0);
}

Expr draw(Node& node, Distribution distribution, const Shape& shape, DType default_type) {
  const DType dtype = result_type(node, default_type);
  if (!is_float(dtype)) throw bad_input("it needs a float type to draw in, but was given {}", dtype);
  for (const ir::Dim& size : shape) node.require_at_most(0, size, "no negative size");
  return distribution(node, shape, dtype).cast(dtype);
}

template <Distribution Law>
Expr of_shape(Node& node) {
  return draw(node, Law, ir::to_shape(node.required<ir::Extents>("shape")), DType::kFp32);
}

template <Distribution Law>
Expr like_input(Node& node) {
  return draw(node, Law, node.input(0).shape(), node.input(0).dtype());
}

Expr bernoulli(Node& node) {
  const Expr odds = node.input(0);
  const Expr noise = Generator(node).uniform(odds.shape(), odds.dtype());
  return (noise < odds.cast(noise.dtype())).cast(result_type(node, odds.dtype()));
}

// The largest of the log-probabilities, each with Gumbel noise, is a fair draw.
Expr multinomial(Node& node) {
  const Expr logits = node.input(0);
  if (logits.rank() != 2) throw bad_input("it needs a matrix, but was given {}", logits);
  const Shape shape{logits.size(0), node.positive("sample_size", 1), logits.size(1)};
  const Expr noise = log(-log(Generator(node).uniform(shape, logits.dtype())));
  const Expr scores = logits.cast(noise.dtype()).reshape({shape[0], 1, shape[2]}) - noise;
  const Expr classes = node.run_as("ArgMax", {scores}, {{"axis", 2}, {"keepdims", 0}})[0];
  return classes.cast(result_type(node, DType::kInt32));
}

// The share of the elements that is dropped, or nothing if that is known to be none.
std::optional<Expr> dropped_share(Node& node) {
  const auto number = [&](double value) {
    return constant(node.emitter(), ir::Tensor::from<double>(DType::kFp32, {}, {value}));
  };
  const Expr ratio = node.optional_input(1).value_or(number(node.real("ratio", 0.5)));
  const Expr trains = node.optional_input(2).value_or(number(node.opset() < 7 && !node.flag("is_test")));
  for (const Expr& factor : {ratio, trains}) {
    const std::optional<ir::Tensor> known = node.emitter().known_tensor(factor.reshape({}).value());
    if (known && known->to_vector<double>()[0] == 0) return std::nullopt;
  }
  return where(trains.cast(DType::kBool).reshape({}), ratio.reshape({}), 0);
}

std::vector<Expr> dropout(Node& node) {
  const Expr x = node.input(0);
  const DType mask_type = node.opset() < 10 ? x.dtype() : DType::kBool;
  Generator generator(node, node.find<int64_t>("seed"));
  const std::optional<Expr> ratio = dropped_share(node);
  if (!ratio)
    return {x, constant(node.emitter(), ir::Tensor::from<double>(mask_type, {}, {1})).broadcast(x.shape())};
  const Expr noise = generator.uniform(x.shape(), x.dtype());
  const Expr share = ratio->cast(noise.dtype());
  const Expr is_kept = noise >= share;
  return {where(is_kept, x.cast(noise.dtype()) / (1 - share), 0).cast(x.dtype()), is_kept.cast(mask_type)};
}

}  // namespace

std::vector<Operator> randomness() {
  return {
      {"Bernoulli", bernoulli},
      {"Dropout", dropout},
      {"Multinomial", multinomial},
      {"RandomNormal", of_shape<normal>},
      {"RandomNormalLike", like_input<normal>},
      {"RandomUniform", of_shape<uniform>},
      {"RandomUniformLike", like_input<uniform>},
  };
}

}  // namespace tenon::onnx
