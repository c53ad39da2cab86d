#pragma once

#include <filesystem>
#include <map>

#include "ir/tensor.h"

namespace onnx {
class TensorProto;
}  // namespace onnx

namespace tenon::onnx {

namespace proto = ::onnx;

class TensorReader {
 public:
  explicit TensorReader(std::filesystem::path model_path) : model_path_(std::move(model_path)) {}

  // Takes the data out of `tensor`, so that weights are held once.
  ir::Tensor take(proto::TensorProto& tensor);

 private:
  Bytes external_data(const proto::TensorProto& tensor, size_t expected_size);
  const Bytes& external_file(const std::filesystem::path& location);

  std::filesystem::path model_path_;
  std::map<std::filesystem::path, Bytes> files_;
};

}  // namespace tenon::onnx
