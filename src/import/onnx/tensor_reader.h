#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <vector>

#include "ir/tensor.h"

namespace onnx {
class SparseTensorProto;
class TensorProto;
}  // namespace onnx

namespace tenon::onnx {

namespace proto = ::onnx;

class TensorReader {
 public:
  explicit TensorReader(std::filesystem::path model_path) : model_path_(std::move(model_path)) {}
  // For a model whose tensors have been taken before.
  explicit TensorReader(std::vector<ir::Tensor> taken) : taken_(std::move(taken)) {}

  // Takes the data out of `tensor`, so that weights are held once, and leaves its position in taken() there.
  ir::Tensor take(proto::TensorProto& tensor);
  // The result is dense.
  ir::Tensor take(proto::SparseTensorProto& tensor);

  std::vector<ir::Tensor> taken() && { return std::move(taken_); }

 private:
  ir::Tensor decode(proto::TensorProto& tensor);
  Bytes external_data(const proto::TensorProto& tensor, size_t expected_size);
  const Bytes& external_file(const std::filesystem::path& location);

  std::optional<std::filesystem::path> model_path_;
  std::map<std::filesystem::path, Bytes> files_;
  std::vector<ir::Tensor> taken_;
};

}  // namespace tenon::onnx
