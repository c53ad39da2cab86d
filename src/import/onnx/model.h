#pragma once

// An ONNX file as plain structs. Only the two readers see protobuf.

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/bytes.h"
#include "ir/tensor.h"

namespace tenon::onnx {

// An attribute of a kind that no importer takes.
struct OtherAttribute {
  std::string kind;
};

using Attribute = std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<float>,
                               std::vector<std::string>, ir::Tensor, OtherAttribute>;

struct ModelNode {
  std::string name;                          // Made up, if the file gives none.
  std::string op;                            // With the domain in front, unless that is the default one.
  std::vector<std::string> inputs, outputs;  // An empty name leaves an optional one out.
  std::map<std::string, Attribute, std::less<>> attributes;

  std::string to_string() const;  // "node 'conv1' (Conv)"
};

struct ModelInput {
  std::string name;
  DType dtype = DType::kFp32;
  // A size, or the name of a dynamic one, which may be empty.
  std::vector<std::variant<int64_t, std::string>> shape;
};

// Exporters leave stale shapes on outputs, so those are not read.
struct ModelOutput {
  std::string name;
  std::optional<DType> dtype;
};

struct Model {
  int64_t opset = 0;
  std::vector<ModelInput> inputs;  // Without those that have an initializer.
  std::vector<ModelOutput> outputs;
  std::map<std::string, ir::Tensor> initializers;
  std::vector<ModelNode> nodes;
};

// `path` tells where external data lies.
Model read_model(const Bytes& file, const std::filesystem::path& path);

// From a TensorProto.DataType. Throws for a type that Tenon does not have.
DType to_dtype(int64_t code);

// Puts each node after those that it reads, and otherwise keeps their order. Throws unless each tensor that
// is read has exactly one definition, and no node depends on itself.
void sort_nodes(Model& model);

}  // namespace tenon::onnx
