#include <algorithm>

#include "api/diagnosis.h"
#include "backends/cuda/driver.h"

namespace tenon::api {
namespace {

using backends::cuda::cuda_version_text;

std::string put_first(const Found& driver) {
  return fmt::format("Put {} first in {}", driver.path.parent_path().string(),
                     kOnWindows ? "PATH" : "LD_LIBRARY_PATH");
}

std::string put_on_path(const Found& driver) {
  return put_first(driver) + ", or list it in /etc/ld.so.conf.d and run ldconfig.";
}

// Prefers a copy that is known to work to `otherwise`.
std::string replace_driver(const Survey& survey, const std::string& otherwise) {
  const auto better = std::ranges::find_if(survey.driver.all, [](const Found& copy) {
    return !copy.wins && !copy.probe.cards.empty() &&
           copy.probe.cuda_version >= backends::cuda::kOldestDriver;
  });
  return better == survey.driver.all.end() ? otherwise : put_first(*better) + ": the driver there works.";
}

// Whether it has explained what is wrong with the driver.
bool diagnose_wsl(const Survey& survey, Diagnoses& findings) {
  if (survey.platform.wsl_version == 1) {
    findings.push_back({Severity::kWarning, "wsl1", "This is WSL1, which cannot reach a GPU.",
                        "In Windows, run: wsl --set-version DISTRIBUTION 2"});
    return true;
  }
  if (survey.platform.wsl_version == 2) {
    findings.push_back({Severity::kNote, "wsl2", "This is WSL2, whose GPU driver is the one of Windows.",
                        "Update the driver in Windows, and never install one for Linux here."});
  }
  const std::optional<Found>& lent = survey.wsl_driver;
  if (!lent || lent->wins) return false;
  const Found* winner = survey.driver.winner();
  if (winner == nullptr) {
    findings.push_back({Severity::kError, "wsl_driver_off_path",
                        fmt::format("WSL2's driver {} is not on the loader's path.", lent->path.string()),
                        put_on_path(*lent)});
    return true;
  }
  // A container has a second mount of the same driver.
  if (winner->works() && winner->probe.version == lent->probe.version) return false;
  findings.push_back({Severity::kError, "wsl_driver_shadowed",
                      fmt::format("{} shadows WSL2's driver {}. Only that one can reach the GPU.",
                                  winner->path.string(), lent->path.string()),
                      put_first(*lent) +
                          ". For good, uninstall the Linux driver: packages such as libnvidia-compute-*, "
                          "libcuda1 and cuda-drivers."});
  return true;
}

// Whether it has explained why there is no driver.
bool diagnose_jetson(const Survey& survey, Diagnoses& findings) {
  if (!survey.platform.is_jetson) return false;
  findings.push_back({Severity::kNote, "jetson", "This is a Jetson, whose GPU driver is part of JetPack.",
                      "Never install a desktop driver here. To use the GPU, a user must be in the group "
                      "video, and a container needs the option --runtime nvidia."});
  const std::optional<Found>& own = survey.jetson_driver;
  if (!own || survey.driver.winner() != nullptr) return false;
  findings.push_back({Severity::kError, "jetson_driver_off_path",
                      fmt::format("JetPack's driver {} is not on the loader's path.", own->path.string()),
                      put_on_path(*own)});
  return true;
}

Diagnosis diagnose_start(const Survey& survey, const Found& driver) {
  const std::string path = driver.path.string();
  const std::string message = fmt::format("The driver {} does not work: {}.", path, driver.probe.problem);
  switch (driver.probe.start_result) {
    case CUDA_ERROR_STUB_LIBRARY:
      return {
          Severity::kError, "stub_driver", message,
          fmt::format("Take {} off the loader's path, or remove that file. {}",
                      driver.path.parent_path().string(),
                      replace_driver(survey, "Then install NVIDIA's driver, if this machine has a GPU."))};
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
      return {Severity::kError, "driver_mismatch", message,
              replace_driver(
                  survey,
                  "It must be of the same release as the kernel's module. Restart the machine after an "
                  "update, and take any cuda-compat folder off the loader's path.")};
    case CUDA_SUCCESS:
    case CUDA_ERROR_NO_DEVICE:
      if (!driver.works() && driver.probe.start_result == CUDA_SUCCESS) break;
      return {Severity::kWarning, "no_gpu", fmt::format("The driver {} finds no GPU.", path),
              replace_driver(survey,
                             "If the machine has one, unset CUDA_VISIBLE_DEVICES, and see whether nvidia-smi "
                             "lists it. Give a container the option --gpus all.")};
    default: break;
  }
  return {
      Severity::kError, "broken_driver", message,
      replace_driver(survey, "See whether nvidia-smi works. If not, install the driver again, and restart.")};
}

}  // namespace

std::string driver_update(const Survey& survey, int cuda_version) {
  if (survey.platform.is_jetson)
    return fmt::format("update JetPack to one with CUDA {} or later", cuda_version_text(cuda_version));
  return fmt::format("update the NVIDIA driver{} to one for CUDA {} or later",
                     survey.platform.wsl_version == 2 ? " in Windows" : "", cuda_version_text(cuda_version));
}

void diagnose_driver(const Survey& survey, Diagnoses& findings) {
  if (diagnose_wsl(survey, findings) || diagnose_jetson(survey, findings)) return;
  const Found* driver = survey.driver.winner();
  if (driver == nullptr) {
    findings.push_back(
        {Severity::kNote, "no_driver", "There is no NVIDIA driver, so engines run on the CPU.",
         survey.platform.wsl_version == 2
             ? "To use a GPU, install NVIDIA's driver in Windows, then run: wsl --shutdown"
             : "To use a GPU, install NVIDIA's driver. Give a container the option --gpus all."});
  } else if (survey.cards().empty()) {
    findings.push_back(diagnose_start(survey, *driver));
  } else if (driver->probe.cuda_version < backends::cuda::kOldestDriver) {
    findings.push_back(
        {Severity::kError, "driver_too_old",
         fmt::format("The driver {} runs only CUDA {}.", driver->path.string(),
                     cuda_version_text(driver->probe.cuda_version)),
         replace_driver(survey,
                        "Tenon needs you to " + driver_update(survey, backends::cuda::kOldestDriver) + ".")});
  }
}

}  // namespace tenon::api
