#pragma once

#include <filesystem>

#include "ir/graph.h"

namespace tenon::onnx {

// The model as it is written, with a layer for each of its nodes. Every error names the file.
ir::Graph import_model(const std::filesystem::path& path);

}  // namespace tenon::onnx
