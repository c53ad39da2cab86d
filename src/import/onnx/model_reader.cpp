#include <onnx.pb.h>

#include <limits>

#include "base/error.h"
#include "import/onnx/model.h"
#include "import/onnx/tensor_reader.h"

namespace tenon::onnx {
namespace {

using proto::AttributeProto;

bool is_default_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

proto::ModelProto parse(const Bytes& file) {
  if (file.size() == 0) throw bad_input("expected an ONNX model, but the file is empty");
  if (file.size() > std::numeric_limits<int>::max()) {
    throw bad_input("an ONNX file holds at most 2 GiB, beside its external data, but this has {} bytes",
                    file.size());
  }
  proto::ModelProto model;
  if (!model.ParseFromArray(file.data(), static_cast<int>(file.size())) || !model.has_graph()) {
    throw bad_input("expected an ONNX model, but its {} bytes are cut short, damaged or of another format",
                    file.size());
  }
  return model;
}

int64_t default_opset(const proto::ModelProto& model) {
  for (const proto::OperatorSetIdProto& opset : model.opset_import()) {
    if (is_default_domain(opset.domain())) return opset.version();
  }
  throw bad_input(
      "expected a version for the default operator set, but found none; the file may be cut short");
}

Attribute read_attribute(AttributeProto& attribute, TensorReader& tensors) {
  switch (attribute.type()) {
    case AttributeProto::INT: return attribute.i();
    case AttributeProto::FLOAT: return attribute.f();
    case AttributeProto::STRING: return attribute.s();
    case AttributeProto::INTS: return std::vector<int64_t>(attribute.ints().begin(), attribute.ints().end());
    case AttributeProto::FLOATS:
      return std::vector<float>(attribute.floats().begin(), attribute.floats().end());
    case AttributeProto::STRINGS:
      return std::vector<std::string>(attribute.strings().begin(), attribute.strings().end());
    case AttributeProto::TENSOR: return tensors.take(*attribute.mutable_t());
    default: return OtherAttribute{AttributeProto::AttributeType_Name(attribute.type())};
  }
}

ModelNode read_node(proto::NodeProto& node, size_t position, TensorReader& tensors) {
  ModelNode result{
      .name = node.name().empty() ? fmt::format("{}_{}", node.op_type(), position) : node.name(),
      .op = is_default_domain(node.domain()) ? node.op_type() : node.domain() + "." + node.op_type(),
      .inputs = {node.input().begin(), node.input().end()},
      .outputs = {node.output().begin(), node.output().end()},
  };
  for (AttributeProto& attribute : *node.mutable_attribute()) {
    with_context(fmt::format("{}: attribute '{}'", result, attribute.name()), [&] {
      if (!result.attributes.emplace(attribute.name(), read_attribute(attribute, tensors)).second) {
        throw bad_input("it is given twice");
      }
    });
  }
  return result;
}

ModelInput read_input(const proto::ValueInfoProto& input) {
  if (!input.type().has_tensor_type()) throw bad_input("expected a tensor, but found another type or none");
  const proto::TypeProto::Tensor& type = input.type().tensor_type();
  if (!type.has_shape()) throw bad_input("expected a shape, if only of dynamic sizes, but found none");
  ModelInput result{input.name(), to_dtype(type.elem_type())};
  for (const proto::TensorShapeProto::Dimension& size : type.shape().dim()) {
    // Some exporters write -1 or "?" for any size that is not fixed.
    if (size.has_dim_value() && size.dim_value() >= 0) {
      result.shape.emplace_back(size.dim_value());
    } else {
      result.shape.emplace_back(size.dim_param() == "?" || size.dim_param() == "-1" ? "" : size.dim_param());
    }
  }
  return result;
}

ModelOutput read_output(const proto::ValueInfoProto& output) {
  const int code = output.type().tensor_type().elem_type();
  return {output.name(),
          code == proto::TensorProto::UNDEFINED ? std::nullopt : std::optional(to_dtype(code))};
}

}  // namespace

std::string ModelNode::to_string() const { return fmt::format("node '{}' ({})", name, op); }

Model read_model(const Bytes& file, const std::filesystem::path& path) {
  proto::ModelProto parsed = parse(file);
  proto::GraphProto& graph = *parsed.mutable_graph();
  if (graph.sparse_initializer_size() > 0) {
    throw bad_input("initializer '{}' is sparse, which is not supported",
                    graph.sparse_initializer(0).values().name());
  }
  TensorReader tensors(path);
  Model model{.opset = default_opset(parsed)};
  for (proto::TensorProto& tensor : *graph.mutable_initializer()) {
    with_context(fmt::format("initializer '{}'", tensor.name()), [&] {
      if (!model.initializers.emplace(tensor.name(), tensors.take(tensor)).second) {
        throw bad_input("it is given twice");
      }
    });
  }
  for (const proto::ValueInfoProto& input : graph.input()) {
    if (model.initializers.contains(input.name())) continue;
    with_context(fmt::format("input '{}'", input.name()), [&] { model.inputs.push_back(read_input(input)); });
  }
  for (const proto::ValueInfoProto& output : graph.output()) {
    with_context(fmt::format("output '{}'", output.name()),
                 [&] { model.outputs.push_back(read_output(output)); });
  }
  for (proto::NodeProto& node : *graph.mutable_node()) {
    model.nodes.push_back(read_node(node, model.nodes.size(), tensors));
  }
  return model;
}

}  // namespace tenon::onnx
