#include "model.h"

#include <fmt/format.h>

#include <set>

#include "console.h"
#include "errors.h"

namespace tenon::cli {
namespace {

template <class Size>
const Size& one_size(std::string_view name, const Range<Size>& range) {
  if (range.min != range.opt || range.opt != range.max) {
    throw usage_error(
        "the engine's ranges were fixed by its build: expected one size for '{}', found a range", name);
  }
  return range.opt;
}

// Sets the axes that bear the name `dim`.
void pick_dim(const std::string& dim, int64_t size, const Description& engine, const BuildOptions& options,
              Shapes& shapes) {
  std::set<std::string> dynamic;
  for (const PortInfo& input : engine.inputs) {
    for (size_t axis = 0; axis < input.dims.size(); ++axis) {
      if (input.dims[axis] == std::to_string(input.shape[axis])) continue;
      dynamic.insert(input.dims[axis]);
      if (input.dims[axis] != dim) continue;
      std::vector<int64_t>& shape = shapes.try_emplace(input.name, input.shape).first->second;
      if (!options.shapes.contains(input.name)) shape[axis] = size;
      if (axis >= shape.size() || shape[axis] != size) {
        throw usage_error("--dim {}={} contradicts the --shape of '{}'", dim, size, input.name);
      }
    }
  }
  if (!dynamic.contains(dim)) {
    throw usage_error("--dim: expected a dynamic dimension of the engine ({}), found '{}'",
                      dynamic.empty() ? "it has none" : fmt::to_string(fmt::join(dynamic, ", ")), dim);
  }
}

Shapes pick_shapes(const Description& engine, const BuildOptions& options) {
  Shapes shapes;
  for (const auto& [name, range] : options.shapes) shapes[name] = one_size(name, range);
  for (const auto& [name, range] : options.dims) {
    pick_dim(name, one_size(name, range), engine, options, shapes);
  }
  return shapes;
}

Model load_model(const ModelRequest& request, const Environment& environment) {
  if (!request.build_only_options.empty()) {
    throw usage_error("{}: this engine is already built, so {} cannot apply; build its ONNX model again",
                      request.path.string(), fmt::join(request.build_only_options, ", "));
  }
  const Engine engine = load(request.path, environment);
  return naming(request.path.string(), [&] {
    const Description tuned = engine.describe();
    if (request.stated_precision && *request.stated_precision != tuned.precision) {
      throw usage_error("this engine is already built in {}, so --precision {} cannot apply",
                        name_of(tuned.precision), name_of(*request.stated_precision));
    }
    const Shapes shapes = pick_shapes(tuned, request.options);
    return Model{engine, shapes, engine.describe(shapes)};
  });
}

Model build_model(const ModelRequest& request, const Environment& environment) {
  BuildOptions options = request.options;
  options.precision = request.stated_precision.value_or(options.precision);
  const Engine engine = build(request.path, options, environment);
  return {engine, {}, engine.describe()};
}

}  // namespace

// The extension counts too, so that a damaged engine is reported as one.
bool ModelRequest::is_engine() const { return path.extension() == ".tenon" || is_engine_file(path); }

Model open_model(const ModelRequest& request) {
  // The engine keeps the callbacks, and so they keep the console.
  const auto console = std::make_shared<Console>(request.verbose);
  Environment environment = request.environment;
  environment.on_log = [console](LogLevel level, std::string_view message) { console->log(level, message); };
  environment.on_progress = [console](std::string_view stage, int64_t done, int64_t total) {
    console->show_progress(stage, done, total);
  };
  const auto hide_progress = [](Console* shown) { shown->hide_progress(); };
  const std::unique_ptr<Console, decltype(hide_progress)> at_exit(console.get(), hide_progress);

  return request.is_engine() ? load_model(request, environment) : build_model(request, environment);
}

}  // namespace tenon::cli
