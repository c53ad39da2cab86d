#include "commands.h"

#include <fmt/format.h>

#include <chrono>

#include "check_page.h"
#include "errors.h"
#include "files.h"
#include "tenon/npy.h"
#include "trace.h"

namespace tenon::cli {
namespace {

namespace fs = std::filesystem;

fs::path output_file(const fs::path& folder, size_t index) {
  return folder / fmt::format("output_{}.npy", index);
}

void prepare_output_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw usage_error("{}: cannot make this folder: {}", folder.string(), error.message());
  require_replaceable(output_file(folder, 0));
}

// `what` is written to the file that `option` names.
void prepare_side_file(std::string_view what, std::string_view option, const fs::path& file,
                       const fs::path& model) {
  std::error_code ignored;
  if (fs::equivalent(file, model, ignored))
    throw usage_error("{}: the {} would replace the model; give {} another name", file.string(), what,
                      option);
  require_replaceable(file);
}

// An engine that is built for one run is best tuned and verified at the sizes of that run.
void default_to_shapes_of(const Inputs& inputs, BuildOptions& options) {
  if (!options.dims.empty()) return;
  for (const auto& [name, array] : inputs) {
    options.shapes.insert({name, {array.shape, array.shape, array.shape}});
  }
}

void require_picked_shapes(const Shapes& picked, const Inputs& inputs) {
  for (const auto& [name, array] : inputs) {
    const auto shape = picked.find(name);
    if (shape != picked.end() && shape->second != array.shape) {
      throw usage_error("input '{}': expected the shape {} that --shape or --dim picks, found {}", name,
                        fmt::join(shape->second, "x"), fmt::join(array.shape, "x"));
    }
  }
}

// A .npy file cannot say which compact type its bytes have.
void adopt_compact_types(Inputs& inputs, const Description& model) {
  for (const auto& port : model.inputs) {
    const auto input = inputs.find(port.name);
    if (input == inputs.end() || !is_compact(input->second.type)) continue;
    if (!is_compact(port.type))
      throw usage_error("input '{}': expected the type {}, found bytes of no type", port.name,
                        name_of(port.type));
    input->second.type = port.type;
  }
}

}  // namespace

void build_command(const ModelRequest& request, fs::path output, const fs::path& cache,
                   const Report& report) {
  if (output.empty()) output = request.path.filename().replace_extension(".tenon");
  std::error_code ignored;
  if (!request.is_engine() && fs::equivalent(request.path, output, ignored)) {
    throw usage_error("{}: the engine would replace its own model; give -o another name", output.string());
  }
  require_replaceable(output);
  if (!cache.empty()) {
    prepare_side_file("cache", "--save-calibration-cache", cache, request.path);
    if (fs::weakly_canonical(fs::absolute(cache)) == fs::weakly_canonical(fs::absolute(output)))
      throw usage_error("{}: the cache would replace the engine; give one of them another name",
                        cache.string());
    const std::optional<Precision> precision = request.stated_precision;
    if (!request.is_engine() && precision != Precision::kInt8 && precision != Precision::kFp8)
      throw usage_error("--save-calibration-cache needs --precision int8 or fp8");
  }

  const auto start = std::chrono::steady_clock::now();
  const Model model = open_model(request);
  model.engine.save(output);
  if (!cache.empty()) replace_file(cache, {model.engine.calibration_cache()});
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  report.built(model.description, output, elapsed.count());
}

void run_command(ModelRequest request, const std::map<std::string, fs::path>& input_files,
                 const fs::path& output_dir, const Report& report) {
  Inputs inputs;
  for (const auto& [name, file] : input_files) inputs[name] = read_npy(file);
  prepare_output_folder(output_dir);
  if (!request.is_engine()) default_to_shapes_of(inputs, request.options);

  const Model model = open_model(request);
  const std::vector<Array> arrays = naming(request.path.string(), [&] {
    require_picked_shapes(model.shapes, inputs);
    adopt_compact_types(inputs, model.description);
    return Context(model.engine).run(inputs);
  });

  std::vector<WrittenOutput> outputs;
  for (size_t i = 0; i < arrays.size(); ++i) {
    outputs.push_back({model.description.outputs[i].name, arrays[i], output_file(output_dir, i)});
    write_npy(outputs.back().file, arrays[i]);
  }
  report.ran(model.description, outputs);
}

void bench_command(ModelRequest request, BenchOptions options,
                   const std::map<std::string, fs::path>& input_files, const fs::path& trace_file,
                   const Report& report) {
  for (const auto& [name, file] : input_files) options.inputs[name] = read_npy(file);
  options.trace = !trace_file.empty();
  if (options.trace) prepare_side_file("trace", "--trace", trace_file, request.path);
  if (!request.is_engine()) default_to_shapes_of(options.inputs, request.options);

  const Model model = open_model(request);
  require_picked_shapes(model.shapes, options.inputs);
  adopt_compact_types(options.inputs, model.description);
  options.shapes = model.shapes;
  const BenchResult result = bench(model.engine, options);
  const Description description = model.engine.describe(result.shapes);
  if (options.trace) write_trace(trace_file, description, result);
  report.benched(description, result);
}

void check_command(ModelRequest request, const fs::path& page, const fs::path& reproducer,
                   const Report& report) {
  if (!page.empty()) prepare_side_file("page", "--html", page, request.path);
  const fs::path default_reproducer = request.path.stem().string() + "-reproducer";
  CheckOptions options{.samples = request.options.samples,
                       .tolerance = request.options.tolerance,
                       .reproducer = reproducer.empty() ? default_reproducer : reproducer};
  std::erase_if(request.build_only_options,
                [](const std::string& name) { return name == "--data" || name == "--tolerance"; });

  const CheckReport result = check_model(request, options);
  report.checked(result);
  if (!page.empty()) replace_file(page, {check_page(request.path.filename().string(), result)});
  if (result.finding)
    throw Error(ErrorKind::kCheckFailed, fmt::format("{} fails its check", request.path.string()));
}

void inspect_command(const ModelRequest& request, const Report& report) {
  report.inspected(open_model(request).description);
}

}  // namespace tenon::cli
