#include "import/onnx/emitter.h"

#include "base/error.h"
#include "reference/formulas.h"
#include "reference/interpreter.h"

namespace tenon::onnx {

void Emitter::begin_layer(ir::SourceLayer layer, std::string description) {
  sources_ = {static_cast<int>(graph_.layers.size())};
  graph_.layers.push_back(std::move(layer));
  description_ = std::move(description);
}

ir::Value Emitter::add(ir::Op op, std::vector<ir::Value> inputs) {
  const ir::Value value = graph_.add(std::move(op), std::move(inputs), sources_);
  const ir::Node& node = graph_.nodes().back();
  if (!sources_.empty())
    graph_.layers.back().multiply_adds += ir::multiply_adds(node.op, graph_.types(node.inputs));
  contents_.resize(graph_.value_count());
  contents_[value.number] = foresee(node);
  return value;
}

void Emitter::require(ir::Guard::Relation relation, const ir::Dim& left, const ir::Dim& right,
                      std::string_view need) {
  // A failure that is seen now is reported under the node's name anyway.
  const bool is_decided = left.is_constant() && right.is_constant();
  graph_.require({relation, left, right, fmt::format("{} needs {}", is_decided ? "it" : description_, need)});
}

std::optional<ir::Tensor> Emitter::known_tensor(ir::Value value) const {
  const auto* tensor =
      value.number < std::ssize(contents_) ? std::get_if<ir::Tensor>(&contents_[value.number]) : nullptr;
  return tensor == nullptr ? std::nullopt : std::optional(*tensor);
}

std::optional<ir::Sizes> Emitter::known_formulas(ir::Value value) const {
  if (const std::optional<ir::Tensor> tensor = known_tensor(value)) return reference::to_formulas(*tensor);
  const auto* sizes =
      value.number < std::ssize(contents_) ? std::get_if<ir::Sizes>(&contents_[value.number]) : nullptr;
  return sizes == nullptr ? std::nullopt : std::optional(*sizes);
}

Emitter::Contents Emitter::foresee(const ir::Node& node) {
  if (const auto* constant = node.as<ir::Constant>()) return constant->value;
  const ir::TensorType& type = graph_.type(node.output());
  if (!reference::fits_formulas(type)) return {};

  std::vector<ir::Tensor> tensors;
  std::vector<ir::Sizes> formulas;
  for (const ir::Value input : node.inputs) {
    if (const std::optional<ir::Tensor> tensor = known_tensor(input)) tensors.push_back(*tensor);
  }
  if (tensors.size() == node.inputs.size() && !reference::uses_symbols(node.op)) {
    return reference::evaluate(node.op, tensors, {}, this_thread_).front();
  }
  for (const ir::Value input : node.inputs) {
    std::optional<ir::Sizes> operand = known_formulas(input);
    if (!operand) return {};
    formulas.push_back(std::move(*operand));
  }
  const std::optional<ir::Sizes> result = reference::evaluate_formulas(node.op, formulas, type);
  if (!result) return {};
  if (!ir::is_static(result->values)) return *result;
  return ir::Tensor::from(type.dtype, result->shape, ir::evaluate(result->values));
}

}  // namespace tenon::onnx
