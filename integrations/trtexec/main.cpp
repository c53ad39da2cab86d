// The order of a run, and its first and last lines.

#include <fmt/format.h>

#include <chrono>
#include <iostream>

#include "console.h"
#include "errors.h"
#include "files.h"
#include "log.h"
#include "release.h"
#include "reports.h"
#include "setup.h"
#include "system_calls.h"
#include "tenon_release.h"

namespace tenon::trtexec {
namespace {

// So that a mistake shows before a long build, and costs no file that the command reads.
void require_writable_files(const Request& request) {
  std::vector<Path> read{request.onnx, request.load_engine, request.calibration_cache, request.refit_from};
  for (const auto& [name, file] : request.input_files) read.emplace_back(file);
  for (const Path& file : {request.save_engine, request.export_times, request.export_output,
                           request.export_profile, request.export_layers}) {
    if (file.empty()) continue;
    std::error_code ignored;
    if (std::ranges::any_of(read, [&](const Path& other) { return equivalent(file, other, ignored); }))
      throw cli::usage_error("{}: this command reads the file, and so must not replace it", file.string());
    cli::require_replaceable(file);
  }
}

void time_loading(const Engine& engine, const Environment& environment) {
  const std::vector<std::byte> file = engine.serialize();
  const auto start = std::chrono::steady_clock::now();
  deserialize(file, environment);
  const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
  info("First deserialization time = {:g} milliseconds", taken.count());
}

void infer(const Request& request, const Engine& engine) {
  const BenchOptions options = bench_options_for(request, engine);
  const Description description = engine.describe(options.shapes);
  for (const auto& [role, ports] :
       {std::pair("Input", &description.inputs), std::pair("Output", &description.outputs)}) {
    for (const PortInfo& port : *ports)
      info("{} binding for {} with dimensions {} is created.", role, port.name, dropin::to_text(port.shape));
  }
  report_engine(request, engine, description);
  info("Starting inference");
  while (request.runs_forever) bench(engine, options);
  const BenchResult result = bench(engine, options);
  report_times(request, result);
  report_values(request, engine, result.inputs);
  if (options.profile) report_profile(request, description, result);
}

void execute(std::span<const std::string_view> arguments) {
  cli::require_own_library();
  info("Tenon version: {}\nTenon library: {}", version(), library_path().string());
  const Request request = parse_flags(arguments);
  if (request.help) {
    std::cout << usage();
    return;
  }
  require_writable_files(request);
  const Environment environment = environment_for(request);
  const Engine engine = engine_for(request, environment);
  const Description description = engine.describe();
  info("Selected Device: {}\nSelected Device ID: {}\nPrecision: {}", description.device_name,
       description.device, name_of(description.precision));
  if (request.time_deserialize) {
    time_loading(engine, environment);
  } else if (request.skip_inference) {
    report_engine(request, engine, description);
    info("Skipped inference phase since --skipInference is added.");
  } else {
    infer(request, engine);
  }
}

bool passes(std::span<const std::string_view> arguments) {
  try {
    execute(arguments);
    return true;
  } catch (const std::bad_alloc&) {
    log(Level::kError, "out of memory");
  } catch (const std::exception& error) {
    log(Level::kError, error.what());
  }
  return false;
}

}  // namespace
}  // namespace tenon::trtexec

int main(int argc, char** argv) {
  tenon::cli::prepare_terminal();
  const std::vector<std::string_view> words(argv, argv + argc);
  // Scripts match the name of the test too.
  const auto announce = [&](std::string_view state) {
    std::cout << tenon::cli::printable(fmt::format("&&&& {} TensorRT.trtexec [Tenon v{}] # {}", state,
                                                   TENON_RELEASE, fmt::join(words, " ")))
              << std::endl;
  };
  announce("RUNNING");
  const bool has_passed = tenon::trtexec::passes(std::span(words).subspan(1));
  announce(has_passed ? "PASSED" : "FAILED");
  return has_passed && std::cout ? EXIT_SUCCESS : EXIT_FAILURE;
}
