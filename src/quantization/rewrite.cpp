#include "quantization/rewrite.h"

#include "ir/compact.h"
#include "passes/dead_code.h"
#include "passes/rewriter.h"
#include "passes/simplify.h"
#include "quantization/statistics.h"
#include "quantization/weights.h"

#include <cmath>
#include <map>
#include <utility>

namespace tenon::quantization {
namespace {

using ir::Value;

class Quantizer {
 public:
  Quantizer(const ir::Graph& graph, const ir::Calibrations& calibrations, const std::vector<bool>& kept,
            ThreadPool& pool)
      : graph_(graph), users_(ir::find_users(graph)), uses_(passes::count_live_uses(graph)) {
    for (const ir::Node& node : graph.nodes()) {
      const auto is_calibrated = [&](int layer) { return calibrations.contains(layer); };
      const auto owner = std::ranges::find_if(node.sources, is_calibrated);
      if (owner == node.sources.end() ||
          std::ranges::any_of(node.sources, [&](int layer) { return kept[layer]; }))
        continue;
      const std::optional<Product> product = Product::of(graph, node);
      const ir::LayerCalibration& calibration = calibrations.at(*owner);
      if (product && product->layout.channels() % std::ssize(calibration.scales.steps) == 0)
        layers_.emplace(&node, Layer{*product, &calibration, *owner});
    }
    std::vector<Layer*> all;
    for (auto& [node, layer] : layers_) all.push_back(&layer);
    pool.for_each(std::ssize(all), [&](int64_t position, int /*thread*/) {
      all[position]->quantized = quantize_weights(all[position]->product, *all[position]->calibration);
    });
  }

  ir::Graph run(bool has_switches) && {
    passes::copy_live_nodes(graph_, result_, {}, [&](const ir::Node& node, std::vector<Value> inputs) {
      if (has_switches && !switches_)
        switches_ = result_.add_input("switches", {DType::kBool, {std::ssize(graph_.layers)}});
      for (size_t operand = 0; operand < inputs.size(); ++operand)
        copies_[node.inputs[operand]] = inputs[operand];
      if (const auto layer = layers_.find(&node); layer != layers_.end())
        return multiply(layer->second, inputs);
      if (applies(node.op, ir::ScalarOp::kAdd)) {
        for (size_t operand = 0; operand < inputs.size(); ++operand)
          inputs[operand] = residual(node.inputs[operand], node.sources);
      }
      return result_.add(node.op, std::move(inputs), node.sources);
    });
    return std::move(result_);
  }

 private:
  struct Layer {
    Product product;
    const ir::LayerCalibration* calibration;
    int owner;
    passes::CodeProduct quantized;

    const ir::InputScales& scales() const { return calibration->scales; }
  };

  struct Encoded {
    const Layer* first_reader;
    int channel_axis;
    Value codes;
  };

  passes::NodeAdder adder(const ir::Sources& sources) {
    return [this, sources](ir::Op op, std::vector<Value> inputs) {
      return result_.add(std::move(op), std::move(inputs), sources);
    };
  }

  // With switches: `quantized` if the layer's is on, and else `exact`.
  Value switched(const Layer& layer, Value quantized, Value exact, const passes::NodeAdder& add) {
    const Value own = add(ir::Slice{{layer.owner}, {1}, {1}}, {switches_.value()});
    const Value is_on = add(ir::Reshape{ir::Shape(result_.type(exact).rank(), 1)}, {own});
    return add(ir::Elementwise{ir::ScalarOp::kSelect}, {is_on, quantized, exact});
  }

  Value multiply(const Layer& layer, const std::vector<Value>& inputs) {
    const ir::Node& node = *layer.product.node;
    const passes::NodeAdder add = adder(node.sources);
    passes::CodeProduct product = layer.quantized;
    product.input = shared_codes(layer);
    const Value result =
        add(ir::Cast{graph_.type(node.output()).dtype}, {add_code_product(product, result_, add)});
    return switches_ ? switched(layer, result, add(node.op, inputs), add) : result;
  }

  Value shared_codes(const Layer& layer) {
    const ir::Node& node = *layer.product.node;
    const Value input = node.inputs[0];
    const int axis = passes::channel_axis(node.op, graph_.type(input).rank());
    const auto known = encoded_.find(input);
    if (known != encoded_.end() && known->second.channel_axis == axis &&
        known->second.first_reader->scales() == layer.scales())
      return known->second.codes;
    const bool is_sole_use = readers_of(input) == uses_[input.number];
    const bool is_first_use = &graph_.nodes()[users_[input.number].front()] == &node;
    const bool is_only_codes = is_sole_use || (is_first_use && adds_codes(input, layer));
    const Value codes = encode(input, layer.scales(), axis, is_only_codes);
    encoded_.try_emplace(input, Encoded{&layer, axis, codes});
    return codes;
  }

  int64_t readers_of(Value value) const {
    return std::ranges::count_if(users_[value.number],
                                 [&](int user) { return layers_.contains(&graph_.nodes()[user]); });
  }

  // An image that only convolutions and additions read is never stored but as integers. The residual stream
  // of a transformer cannot bear that.
  bool adds_codes(Value value, const Layer& reader) const {
    const auto adds = [&](int user) { return applies(graph_.nodes()[user].op, ir::ScalarOp::kAdd); };
    return reader.product.node->as<ir::Conv>() != nullptr && !is_compact(reader.scales().codes) &&
           readers_of(value) + std::ranges::count_if(users_[value.number], adds) == uses_[value.number];
  }

  // Unsigned codes end at zero, and so do a ReLU's work.
  Value before_relu(Value value, const ir::InputScales& scales) const {
    const ir::Node* relu = graph_.producer(value);
    const bool is_implied = scales.codes == DType::kUint8 && scales.zero == 0 && relu != nullptr &&
                            applies(relu->op, ir::ScalarOp::kMax) &&
                            passes::scalar_of(graph_, relu->inputs[1]) == 0 &&
                            graph_.shape(relu->inputs[0]) == graph_.shape(value);
    return is_implied ? relu->inputs[0] : value;
  }

  // One step for each of the tensor's channels, or one for all.
  ir::Tensor steps_of(Value value, const ir::InputScales& scales, int axis) const {
    const std::vector<float>& steps = scales.steps;
    const int64_t channels = steps.size() == 1 ? 1 : graph_.shape(value)[axis].constant();
    return passes::along_axis(spread_over(steps, channels), axis, graph_.type(value).rank());
  }

  ir::Tensor zero_of(Value value, const ir::InputScales& scales) const {
    return ir::Tensor::from<int64_t>(scales.codes, ir::Extents(graph_.type(value).rank(), 1), {scales.zero});
  }

  // The rounding belongs to the layer that gives the value, whose step it will end.
  Value encode(Value value, const ir::InputScales& scales, int axis, bool is_only_codes) {
    const ir::Node* producer = graph_.producer(value);
    const passes::NodeAdder add = adder(producer == nullptr ? ir::Sources() : producer->sources);
    const auto* concat = producer == nullptr ? nullptr : producer->as<ir::Concat>();
    if (concat != nullptr && is_only_codes && concat->axis == axis && !switches_)
      return add(*concat, encode_parts(*producer, scales));

    std::vector<float> factors = steps_of(value, scales, axis).to_vector<float>();
    for (float& factor : factors) factor = 1 / factor;
    const int rank = graph_.type(value).rank();
    const auto constant = [&](ir::Tensor tensor) { return add(ir::Constant{std::move(tensor)}, {}); };
    const Value wide =
        add(ir::Cast{DType::kFp32}, {copies_.at(is_only_codes ? before_relu(value, scales) : value)});
    const Value scaled =
        add(ir::Elementwise{ir::ScalarOp::kMul}, {wide, constant(passes::along_axis(factors, axis, rank))});
    return add(ir::Quantize{scales.codes},
               {scaled, constant(passes::along_axis({1}, axis, rank)), constant(zero_of(value, scales))});
  }

  // Each part of a concat is then written into its place as codes.
  std::vector<Value> encode_parts(const ir::Node& concat, const ir::InputScales& scales) {
    const auto axis = static_cast<int>(concat.as<ir::Concat>()->axis);
    const std::vector<float> steps = steps_of(concat.output(), scales, axis).to_vector<float>();
    std::vector<Value> parts;
    auto first = steps.begin();
    for (const Value part : concat.inputs) {
      ir::InputScales own = scales;
      if (steps.size() > 1) {
        const auto end = first + graph_.shape(part)[axis].constant();
        own.steps.assign(std::exchange(first, end), end);
      }
      parts.push_back(encode(part, own, axis, uses_[part.number] == 1));
    }
    return parts;
  }

  Value residual(Value value, const ir::Sources& sources) {
    const auto encoded = encoded_.find(value);
    if (encoded == encoded_.end() || !adds_codes(value, *encoded->second.first_reader))
      return copies_.at(value);
    const auto& [reader, axis, codes] = encoded->second;
    const passes::NodeAdder add = adder(sources);
    std::vector operands{codes, add(ir::Constant{steps_of(value, reader->scales(), axis)}, {})};
    if (reader->scales().zero != 0)
      operands.push_back(add(ir::Constant{zero_of(value, reader->scales())}, {}));
    const Value decoded = add(ir::Cast{graph_.type(value).dtype}, {add(ir::Dequantize{}, operands)});
    return switches_ ? switched(*reader, decoded, copies_.at(value), add) : decoded;
  }

  const ir::Graph& graph_;
  std::vector<std::vector<int>> users_;
  std::vector<int> uses_;
  std::map<const ir::Node*, Layer> layers_;
  std::map<Value, Value> copies_;  // Once they have been read.
  std::map<Value, Encoded> encoded_;
  std::optional<Value> switches_;
  ir::Graph result_ = graph_.empty_copy();
};

}  // namespace

double error_as_codes(const ir::Tensor& values, const ir::InputScales& scales, int channel_axis) {
  const std::optional<ir::FloatFormat> format = ir::float_format(scales.codes);
  const auto rounded = [&](double steps) -> double {
    if (format) return ir::decode(scales.codes, ir::encode(*format, steps, /*saturates=*/true));
    const auto [lowest, highest] = ir::integer_range(scales.codes);
    return std::clamp(std::round(steps), static_cast<double>(lowest - scales.zero),
                      static_cast<double>(highest - scales.zero));
  };
  double lost = 0, whole = 0;
  for_each_by_channel(values, channel_axis, [&](int64_t channel, double value) {
    const double step = scales.steps[channel % scales.steps.size()];
    lost += std::pow(rounded(value / step) * step - value, 2);
    whole += value * value;
  });
  return whole > 0 ? std::sqrt(lost / whole) : 0;
}

ir::Graph quantize_layers(const ir::Graph& graph, const ir::Calibrations& calibrations,
                          const std::vector<bool>& kept, ThreadPool& pool) {
  return passes::simplify(Quantizer(graph, calibrations, kept, pool).run(/*has_switches=*/false), pool);
}

ir::Graph with_switches(const ir::Graph& graph, const ir::Calibrations& calibrations, ThreadPool& pool) {
  const std::vector<bool> none(graph.layers.size());
  return passes::simplify(Quantizer(graph, calibrations, none, pool).run(/*has_switches=*/true), pool);
}

}  // namespace tenon::quantization
