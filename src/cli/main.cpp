// The entry point, and the exit statuses.

#include <cstdio>

#include "console.h"
#include "errors.h"
#include "grammar.h"
#include "release.h"
#include "system_calls.h"
#include "tenon/helper.h"

namespace tenon::cli {
namespace {

void execute(int argc, const char* const* argv) {
  CLI::App app("Tenon compiles a trained network into an engine for an NVIDIA GPU or a CPU, and runs it.",
               "tenon");
  app.set_version_flag("--version", fmt::format("tenon {}\n{}", version(), library_path().string()),
                       "Print the version, and the library in use");
  app.allow_windows_style_options(false);  // The names of layers often start with a slash.
  app.require_subcommand(0, 1);
  add_engine_commands(app);
  add_vision_commands(app);
  add_onnx_commands(app);
  add_doctor_command(app);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    app.exit(help_or_version);
    return;
  } catch (const CLI::ParseError& error) {
    throw usage_error("{} (see --help)", error.what());
  }
  if (app.get_subcommands().empty()) throw usage_error("expected a command\n\n{}", app.help());
}

int fail(ErrorKind kind, const char* message) {
  print_message("error: ", message);
  return static_cast<int>(kind);
}

}  // namespace
}  // namespace tenon::cli

int main(int argc, char** argv) {
  using tenon::ErrorKind;
  using tenon::cli::fail;
  tenon::cli::prepare_terminal();
  try {
    tenon::cli::require_own_library();
    if (argc == 4 && argv[1] == tenon::kHelperFlag) {
      tenon::serve_parent(argv[2], argv[3]);
    } else {
      tenon::cli::execute(argc, argv);
    }
    return std::fflush(stdout) == 0 ? 0 : fail(ErrorKind::kUnavailable, "cannot write to stdout");
  } catch (const tenon::Error& error) {
    return fail(error.kind(), error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    return fail(ErrorKind::kBadInput, error.what());
  } catch (const std::system_error& error) {
    return fail(ErrorKind::kUnavailable, error.what());
  } catch (const std::bad_alloc&) {
    return fail(ErrorKind::kUnavailable, "out of memory");
  } catch (const std::exception& error) {
    return fail(ErrorKind::kCheckFailed, error.what());
  }
}
