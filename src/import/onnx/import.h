#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "ir/graph.h"
#include "ir/source_model.h"

namespace tenon::onnx {

using InputShapes = std::map<std::string, ir::Extents>;

struct Imported {
  ir::Graph graph;  // The model as it is written, with a layer for each of its nodes.
  ir::SourceModel source;
};

// Dynamic sizes stay dynamic. Only a model that cannot be imported so is given the shapes `known`. Every
// error names the file.
Imported import_model(const std::filesystem::path& path, const InputShapes& known = {});

// With these shapes fixed, nothing about them has to be assumed.
ir::Graph import_at(const ir::SourceModel& source, const InputShapes& shapes);

}  // namespace tenon::onnx
