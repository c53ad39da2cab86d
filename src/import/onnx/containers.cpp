// Sequences and optionals.

#include "base/error.h"
#include "import/onnx/operators.h"

namespace tenon::onnx {
namespace {

Sequence sequence_input(Node& node) { return node.item(0).sequence(); }

Items sequence_empty(Node& node) {
  const std::optional<int64_t> code = node.find<int64_t>("dtype");
  return {Sequence(node.emitter(), code ? to_dtype(*code) : DType::kFp32, {})};
}

Items split_to_sequence(Node& node) {
  const Expr x = node.input(0);
  const int64_t axis = to_axis(node.integer("axis", 0), x.rank());
  const bool keeps_axis = node.flag("keepdims", true);
  const std::optional<Expr> lengths = node.optional_input(1);
  if (!lengths) return {Sequence::unstack(keeps_axis ? x.split(axis, {x.size(axis), 1}) : x, axis)};
  if (lengths->rank() == 0) return {Sequence::split(x, axis, node.sizes(1)[0])};
  return {Sequence::split(x, axis, lengths->cast(DType::kInt64).along(0, 1))};
}

Expr concat_from_sequence(Node& node) {
  const Sequence sequence = sequence_input(node);
  const int64_t axis = node.required<int64_t>("axis");
  return node.flag("new_axis") ? sequence.stacked(to_axis(axis, sequence.rank() + 1))
                               : sequence.concatenated(to_axis(axis, sequence.rank()));
}

Item placeholder(Emitter& emitter, const ModelType& type) {
  const DType dtype = Node::present(type.dtype, "an element type");
  if (type.is_sequence) return Sequence(emitter, dtype, {});
  ir::Shape shape;
  for (const ModelSize& size : type.shape.value_or(std::vector<ModelSize>()))
    shape.emplace_back(std::holds_alternative<int64_t>(size) ? std::get<int64_t>(size) : 0);
  return constant(emitter, ir::Tensor::from<double>(dtype, {}, {0})).broadcast(shape);
}

Items optional(Node& node) {
  const std::optional<ModelType> type = node.find<ModelType>("type");
  const std::optional<Item> given = node.optional_item(0);
  const Item content = given ? *given : placeholder(node.emitter(), Node::present(type, "type"));
  return {content.wrapped(truth_value(node.emitter(), given.has_value()))};
}

Expr optional_has_element(Node& node) {
  const std::optional<Item> given = node.optional_item(0);
  return given && given->present() ? *given->present() : truth_value(node.emitter(), given.has_value());
}

}  // namespace

std::vector<Operator> containers() {
  return {
      {"ConcatFromSequence", concat_from_sequence},
      {"Optional", optional},
      {"OptionalGetElement", [](Node& node) { return Items{node.item(0).unwrapped()}; }},
      {"OptionalHasElement", optional_has_element},
      {"SequenceAt", [](Node& node) { return sequence_input(node).at(node.input(1)); }},
      {"SequenceConstruct",
       [](Node& node) { return Items{Sequence(node.emitter(), node.input(0).dtype(), node.all_inputs())}; }},
      {"SequenceEmpty", sequence_empty},
      {"SequenceErase",
       [](Node& node) { return Items{sequence_input(node).erased(node.optional_input(1))}; }},
      {"SequenceInsert",
       [](Node& node) {
         return Items{sequence_input(node).inserted(node.input(1), node.optional_input(2))};
       }},
      {"SequenceLength",
       [](Node& node) { return size_value(node.emitter(), sequence_input(node).length()); }},
      {"SplitToSequence", split_to_sequence},
  };
}

}  // namespace tenon::onnx
