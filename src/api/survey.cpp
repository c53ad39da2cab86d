#include "api/survey.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>

#include "backends/cuda/driver.h"
#include "base/system_process.h"

namespace tenon::api {
namespace {

namespace fs = std::filesystem;
using backends::cuda::LibraryName;

// JetPack has moved the driver between releases, and the newest has one for each of two kernel modules.
constexpr std::array kJetsonDriverFolders{"/opt/nvidia/l4t-gpu-libs/openrm", "/opt/nvidia/l4t-gpu-libs/nvgpu",
                                          "/usr/lib/aarch64-linux-gnu/nvidia",
                                          "/usr/lib/aarch64-linux-gnu/tegra"};

// For what the system picks: it stops at the first file, good or bad.
template <class Examine>
Copies first_wins(std::string name, const Paths& paths, const Examine& examine) {
  Copies copies{std::move(name)};
  for (const fs::path& path : without_aliases(paths))
    copies.all.push_back({.path = path, .probe = examine(path), .wins = copies.all.empty()});
  return copies;
}

Copies survey_library(const Examiner& examiner, LibraryKind kind, const LibraryName& name) {
  Copies copies{.name = name.title, .library = name};
  const Paths candidates = candidates_for(name);
  for (const fs::path& path : all_copies_of(name)) {
    Found found{path, examiner.probe(kind, path), std::ranges::count(candidates, path) > 0};
    found.wins = found.is_tried && found.probe.opens && copies.winner() == nullptr;
    copies.all.push_back(std::move(found));
  }
  return copies;
}

void survey_drivers(const Examiner& examiner, Survey& survey) {
  const auto examine = [&](const fs::path& path) { return examiner.probe(LibraryKind::kDriver, path); };
  survey.driver = first_wins("driver", libraries_on_search_path(backends::cuda::kDriverFile), examine);
  const auto copy_in = [&](const char* folder) -> std::optional<Found> {
    const fs::path file = system_path(folder) / backends::cuda::kDriverFile;
    if (!fs::exists(file)) return std::nullopt;
    std::vector<Found>& all = survey.driver.all;
    const auto listed =
        std::ranges::find_if(all, [&](const Found& copy) { return equivalent(copy.path, file); });
    return listed != all.end() ? *listed : all.emplace_back(Found{file, examine(file), false});
  };
  survey.wsl_driver = copy_in("/usr/lib/wsl/lib");
  if (!survey.platform.is_jetson) return;
  for (const char* folder : kJetsonDriverFolders) {
    const std::optional<Found> copy = copy_in(folder);
    if (copy && !(survey.jetson_driver && survey.jetson_driver->works())) survey.jetson_driver = copy;
  }
}

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

// The second line of --version is the library, and a command works with no release but its own.
Probe examine_command(const Examiner& examiner, const fs::path& command) {
  try {
    const std::vector lines = lines_of(output_of({command, {"--version"}}, examiner.timeout_seconds()));
    if (lines.size() < 2 || !lines[0].starts_with("tenon ")) return {.problem = "it is another program"};
    return examiner.probe(LibraryKind::kTenon, lines[1]);
  } catch (const Error& error) {
    return {.problem = error.what()};
  }
}

Probe examine_package(const fs::path& package) {
  Probe probe;
  if (!(std::ifstream(package / "release.txt") >> probe.version)) probe.problem = "it has not been built";
  return probe;
}

Paths path_of_first_python(const Examiner& examiner) {
  const Paths pythons = programs_on_search_path(kOnWindows ? "python" : "python3");
  if (pythons.empty()) return {};
  try {
    const std::vector folders =
        lines_of(output_of({pythons.front(), {"-c", "import sys; print(*filter(None, sys.path), sep='\\n')"}},
                           examiner.timeout_seconds()));
    return {folders.begin(), folders.end()};
  } catch (const Error&) {
    return {};  // A Python that cannot start imports nothing.
  }
}

Paths packages_in(const Paths& python_path) {
  Paths packages;
  for (const fs::path& folder : python_path) {
    if (!files_matching(folder / "tenon", "__init__.py").empty())
      packages.push_back(absolute(folder / "tenon"));
  }
  return packages;
}

}  // namespace

const Found* Copies::winner() const {
  const auto found = std::ranges::find_if(all, &Found::wins);
  return found == all.end() ? nullptr : &*found;
}

Survey take_survey(const Examiner& examiner, const Paths& python_path) {
  Survey survey{this_platform()};
  survey_drivers(examiner, survey);
  const int driver = survey.driver_version();
  survey.nvrtc = survey_library(examiner, LibraryKind::kNvrtc, LibraryName::nvrtc(driver));
  survey.cublaslt = survey_library(examiner, LibraryKind::kCublasLt, LibraryName::cublaslt(driver));
  survey.cudnn = survey_library(examiner, LibraryKind::kCudnn, LibraryName::cudnn());

  Paths libraries = libraries_on_search_path(kOnWindows ? "libtenon.dll" : "libtenon.so*");
  libraries.insert(libraries.begin(), own_binary_path());
  survey.library = first_wins(
      "libtenon", libraries, [&](const fs::path& path) { return examiner.probe(LibraryKind::kTenon, path); });
  survey.command = first_wins("command", programs_on_search_path("tenon"),
                              [&](const fs::path& path) { return examine_command(examiner, path); });
  survey.package = first_wins("Python package",
                              packages_in(python_path.empty() ? path_of_first_python(examiner) : python_path),
                              examine_package);
  return survey;
}

}  // namespace tenon::api
