#pragma once

// What is installed on this machine.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "api/examiner.h"
#include "backends/cuda/nvidia_library.h"
#include "base/system_search.h"

namespace tenon::api {

struct Found {
  std::filesystem::path path;
  Probe probe;
  bool is_tried = true;  // Whether the search comes to it, if none before it opens.
  bool wins = false;

  bool works() const { return probe.problem.empty(); }
};

// In the order of the search.
struct Copies {
  std::string name;
  std::vector<Found> all;
  std::optional<backends::cuda::LibraryName> library;  // Of those that Tenon searches for itself.

  // Null if there is none.
  const Found* winner() const;
  // The winner, unless it has a problem.
  const Found* working() const { return winner() != nullptr && winner()->works() ? winner() : nullptr; }
};

struct Survey {
  Platform platform;
  Copies driver, nvrtc, cublaslt, cudnn, library, command, package;
  std::optional<Found> wsl_driver;     // The one that Windows lends to WSL2.
  std::optional<Found> jetson_driver;  // The one of JetPack.

  // Those that the winning driver finds.
  std::vector<backends::cuda::ProbedCard> cards() const {
    return driver.working() == nullptr ? std::vector<backends::cuda::ProbedCard>()
                                       : driver.working()->probe.cards;
  }
  // 0 if there is no driver, or it does not say.
  int driver_version() const { return driver.winner() == nullptr ? 0 : driver.winner()->probe.cuda_version; }
};

// `python_path` is as in DoctorOptions.
Survey take_survey(const Examiner& examiner, const Paths& python_path);

}  // namespace tenon::api
