#pragma once

#include <string>

namespace tenon {

// An ONNX file, in protobuf's wire format: y = Relu(x @ w), with x: fp32[batch, 2], w = [[1, 2, 3], [-4, 5,
// -6]] and the nodes "dense" and "relu".
inline std::string tiny_model() {
  const auto varint = [](size_t value) {
    std::string bytes;
    for (; value > 127; value /= 128) bytes += static_cast<char>(value % 128 + 128);
    return bytes + static_cast<char>(value);
  };
  const auto number = [&](int field, int value) { return varint(field * 8) + varint(value); };
  const auto bytes = [&](int field, const std::string& value) {
    return varint(field * 8 + 2) + varint(value.size()) + value;
  };
  const auto port = [&](const std::string& name, int width) {
    const std::string shape = bytes(1, bytes(2, "batch")) + bytes(1, number(1, width));
    return bytes(1, name) + bytes(2, bytes(1, number(1, 1) + bytes(2, shape)));
  };
  const float values[] = {1, 2, 3, -4, 5, -6};
  const std::string weights = number(1, 2) + number(1, 3) + number(2, 1) + bytes(8, "w") +
                              bytes(9, {reinterpret_cast<const char*>(values), sizeof values});
  const std::string dense =
      bytes(1, "x") + bytes(1, "w") + bytes(2, "t") + bytes(3, "dense") + bytes(4, "MatMul");
  const std::string relu = bytes(1, "t") + bytes(2, "y") + bytes(3, "relu") + bytes(4, "Relu");
  const std::string graph = bytes(1, dense) + bytes(1, relu) + bytes(2, "tiny") + bytes(5, weights) +
                            bytes(11, port("x", 2)) + bytes(12, port("y", 3));
  return number(1, 8) + bytes(7, graph) + bytes(8, number(2, 17));
}

}  // namespace tenon
