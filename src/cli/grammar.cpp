#include "grammar.h"

#include <fmt/format.h>

#include <cmath>

#include "files.h"
#include "syntax.h"

namespace tenon::cli {
namespace {

// Options in this group mean nothing to an engine that is already built.
constexpr const char* kBuildOnly = "Options for building";

void add_build_options(CLI::App& command, ModelArguments& arguments) {
  BuildOptions& options = arguments.request.options;
  command.option_defaults()->group(kBuildOnly);
  command.add_option("--weights", options.weights, "Of a Darknet cfg (default: the .weights beside it)")
      ->type_name("FILE");
  add_repeatable(command, "--io-type", arguments.io_types, "NAME:TYPE",
                 "Another floating-point type for an input or output, such as fp16");
  command.add_option("--tolerance", options.tolerance, "The relative L2 error allowed from end to end")
      ->check(unless_positive);
  add_repeatable(command, "--keep-fp32", options.keep_fp32, "PATTERN",
                 "Layers to keep in FP32, with * and ?");
  command.add_option("--effort", options.effort, "How long to tune: 0 times nothing (default: 2)")
      ->check(CLI::Range(0, 3));
  add_choice(command, "--tier", options.tier, {Tier::kPlain, Tier::kPortable, Tier::kHopper, Tier::kLibrary},
             "Use this family of kernels wherever it can run, and none above it");
  command.add_flag("--strict", options.strict, "Fail where a tactic would be dropped with a warning");
  command.add_flag_callback(
      "--no-libraries", [&options] { options.libraries = false; },
      "Use only Tenon's own kernels, and never cuBLASLt or cuDNN");
  command
      .add_option("--data", arguments.data,
                  "Samples, which calibrate and verify the engine, and choose its precisions")
      ->type_name("DIR");
  add_choice(command, "--calibration", arguments.calibration,
             {Calibration::kMinMax, Calibration::kPercentile, Calibration::kEntropy, Calibration::kMse},
             "How int8 finds each tensor's range (default: mse)");
  command
      .add_option("--calibration-cache", arguments.calibration_cache,
                  "Take the ranges from TensorRT's calibration cache")
      ->type_name("FILE");
  add_repeatable(command, "--target", options.targets, "TARGET",
                 "Save it for cpu, or for a card such as sm_86, which need not be here")
      ->delimiter(',');
  command.add_flag("--lean", options.lean, "Save no portable part: half the size, but tied to its targets");
  command.option_defaults()->group("Options");
}

void add_triple(CLI::App& command, const std::string& name, std::optional<std::array<float, 3>>& target,
                const std::string& help) {
  const auto store = [&target, name](const std::vector<float>& values) {
    if (values.size() != 1 && values.size() != 3)
      throw CLI::ValidationError(name, "expected one number, or three");
    target = {values.front(), values[values.size() / 2], values.back()};
  };
  command.add_option_function<std::vector<float>>(name, store, help)
      ->type_name("X[,X,X]")
      ->delimiter(',')
      ->allow_extra_args(false);
}

}  // namespace

std::string unless_positive(const std::string& text) {
  const double value = std::strtod(text.c_str(), nullptr);
  return std::isfinite(value) && value > 0 ? "" : fmt::format("expected a positive number, found '{}'", text);
}

CLI::Option* add_repeatable(CLI::App& command, const std::string& name, std::vector<std::string>& target,
                            const std::string& form, const std::string& help) {
  return command.add_option(name, target, help)->type_name(form)->allow_extra_args(false);
}

void add_pixel_options(CLI::App& command, std::optional<ChannelOrder>& channels,
                       std::optional<std::array<float, 3>>& mean,
                       std::optional<std::array<float, 3>>& deviation) {
  add_choice(command, "--channels", channels, {ChannelOrder::kRgb, ChannelOrder::kBgr},
             "The order that the network takes");
  add_triple(command, "--mean", mean, "The network gets (pixel - mean) / deviation, for pixels of 0 to 255");
  add_triple(command, "--deviation", deviation, "See --mean");
}

void add_image_options(CLI::App& command, ModelArguments& arguments) {
  ImageFormat& format = arguments.image_format;
  command.option_defaults()->group("Options for images as --data (default: rgb, from 0 to 1)");
  const auto store = [&format](const std::pair<int64_t, int64_t>& size) {
    std::tie(format.height, format.width) = size;
  };
  CLI::Option* size = command.add_option_function<std::pair<int64_t, int64_t>>(
      "--image-size", store, "Stretch each to an input of 1x3xHEIGHTxWIDTH");
  size->type_name("HEIGHTxWIDTH")->delimiter('x')->needs("--data");
  add_pixel_options(command, format.channels, format.mean, format.deviation);
  for (const char* name : {"--channels", "--mean", "--deviation"}) command.get_option(name)->needs(size);
  command.option_defaults()->group("Options");
}

CLI::App& add_model_command(CLI::App& app, const std::string& name, const std::string& help,
                            ModelArguments& arguments) {
  CLI::App& command = *app.add_subcommand(name, help);
  ModelRequest& request = arguments.request;
  command.add_option("MODEL", request.path, "An ONNX model, a Darknet cfg, or an engine")
      ->type_name("FILE")
      ->required();
  command.add_option("--device", request.environment.device,
                     "auto, cpu, cuda or cuda:N (default: $TENON_DEVICE, or auto)");
  add_choice(command, "--precision", request.stated_precision,
             {Precision::kFp32, Precision::kTf32, Precision::kFp16, Precision::kBf16, Precision::kInt8,
              Precision::kFp8},
             "Default: tf32");
  add_repeatable(command, "--shape", arguments.shapes, "NAME:SHAPE",
                 "An input's shape, as 1x3x224x224, or its range, as MIN..OPT..MAX");
  add_repeatable(command, "--dim", arguments.dims, "NAME=SIZE",
                 "A named dimension's size, or its range, as 1..8..32");
  command.add_option("--threads", request.environment.threads, "CPU threads (default: one per core)")
      ->check(unless_positive);
  command.add_option("--cache-dir", request.environment.cache_dir, "For compiled kernels and timings")
      ->type_name("DIR");
  command
      .add_option("--memory-limit", arguments.memory_limit,
                  "Of device memory, for tuning and running, such as 4G")
      ->type_name("SIZE");
  command.add_flag_function(
      "--rebuild,!--no-rebuild", [&request](int64_t votes) { request.environment.may_rebuild = votes > 0; },
      "Whether loading an engine may compile. A build stores --no-rebuild in it");
  add_repeatable(command, "--plugin", arguments.plugins, "FILE", "A shared library with custom operators");
  command.add_flag("--json", arguments.json, "Print one JSON document");
  command.add_flag("-v,--verbose", request.verbose, "Say more on stderr");
  add_build_options(command, arguments);
  return command;
}

ModelRequest request_of(const CLI::App& command, const ModelArguments& arguments) {
  ModelRequest request = arguments.request;
  request.options.shapes = parse_shapes(arguments.shapes);
  request.options.dims = parse_dims(arguments.dims);
  request.options.io_types = parse_io_types(arguments.io_types);
  if (!arguments.data.empty()) request.options.samples = read_samples(arguments.data);
  if (const CLI::Option* size = command.get_option_no_throw("--image-size");
      size != nullptr && size->count() > 0)
    request.options.samples = images_as_inputs(request.options.samples, arguments.image_format);
  request.options.calibration = arguments.calibration.value_or(request.options.calibration);
  if (!arguments.calibration_cache.empty())
    request.options.calibration_cache = read_file(arguments.calibration_cache);
  for (const std::string& plugin : arguments.plugins)
    std::ranges::move(load_plugin(plugin), std::back_inserter(request.environment.operators));
  if (arguments.memory_limit) request.environment.memory_limit = parse_bytes(*arguments.memory_limit);
  request.options.may_rebuild = request.environment.may_rebuild.value_or(true);
  // Elsewhere --shape and --dim pick a size from an engine, but `build` has no use for one.
  const bool saves = command.get_name() == "build";
  for (const CLI::Option* option : command.get_options()) {
    const std::string name = option->get_name();
    const bool build_only =
        option->get_group() == kBuildOnly || (saves && (name == "--shape" || name == "--dim"));
    if (build_only && option->count() > 0) request.build_only_options.push_back(name);
  }
  return request;
}

}  // namespace tenon::cli
