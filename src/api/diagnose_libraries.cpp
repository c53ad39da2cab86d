#include <algorithm>

#include "api/diagnosis.h"
#include "tenon/version.h"

namespace tenon::api {
namespace {

using backends::cuda::cuda_version_text;
using backends::cuda::ProbedCard;
using backends::cuda::runs_code_of;

constexpr int kCuda12 = 12000, kCuda13 = 13000;

bool suits_driver(const Survey& survey, const Found& copy) {
  return survey.driver_version() == 0 || runs_code_of(survey.driver_version(), copy.probe.cuda_version);
}

bool compiles_for(const Found& nvrtc, const ProbedCard& card) {
  return std::ranges::count(nvrtc.probe.capabilities, card.capability) > 0;
}

// A copy that lost, though it would serve this driver and all its cards. Null if there is none.
const Found* better_copy(const Survey& survey, const Copies& copies) {
  const auto serves = [&](const Found& copy) {
    const auto knows = [&](const ProbedCard& card) {
      return &copies != &survey.nvrtc || compiles_for(copy, card);
    };
    const int major = std::atoi(copy.probe.version.c_str());
    return !copy.wins && copy.works() && suits_driver(survey, copy) &&
           std::ranges::count(copies.library->majors, major) > 0 &&
           std::ranges::all_of(survey.cards(), knows);
  };
  const Found* best = nullptr;
  for (const Found& copy : copies.all) {
    if (serves(copy) && (best == nullptr || copy.probe.number > best->probe.number)) best = &copy;
  }
  return best;
}

std::string choose(const Copies& copies, const Found& copy) {
  return fmt::format("Set {} to {}", copies.library->variable, copy.path.string());
}

// Points to a copy that serves, or else to NVIDIA's wheel for that version of CUDA.
std::string replace(const Survey& survey, const Copies& copies, int cuda_version) {
  if (const Found* better = better_copy(survey, copies)) return choose(copies, *better);
  std::string wheel = fmt::format("nvidia-{}", copies.library->package);
  std::ranges::replace(wheel, '_', '-');
  // From CUDA 13 on, only cuDNN's wheel has a suffix.
  if (cuda_version < kCuda13 || &copies == &survey.cudnn) wheel += fmt::format("-cu{}", cuda_version / 1000);
  return fmt::format("Run `pip install --upgrade {}`, and set {} to the library that it installs", wheel,
                     copies.library->variable);
}

std::string replace(const Survey& survey, const Copies& copies) {
  return replace(survey, copies, survey.driver_version() / 1000 == 12 ? kCuda12 : kCuda13);
}

// `severity` is that of having no working copy.
void diagnose_copies(const Survey& survey, const Copies& copies, Severity severity, Diagnoses& findings) {
  const Found* winner = copies.winner();
  for (const Found& copy : copies.all) {
    if (copy.is_tried && !copy.works()) {
      const bool is_passed_over = !copy.wins && winner != nullptr;
      findings.push_back(
          {is_passed_over ? Severity::kWarning : severity, "broken_library",
           fmt::format("{} at {} does not work: {}.", copies.name, copy.path.string(), copy.probe.problem),
           is_passed_over ? "Tenon passes over it. Remove it, or install it again."
                          : replace(survey, copies) + "."});
    }
    if (copy.wins) break;
  }
  if (std::ranges::none_of(copies.all, &Found::is_tried) && !copies.all.empty()) {
    findings.push_back({Severity::kNote, "unusable_version",
                        fmt::format("{} at {} stays unused: here Tenon looks only for {}.", copies.name,
                                    copies.all.front().path.string(), copies.library->wanted_files()),
                        replace(survey, copies) + "."});
  }
  if (copies.working() == nullptr) return;
  if (!suits_driver(survey, *winner)) {
    findings.push_back({severity, "driver_too_old_for_library",
                        fmt::format("The driver runs CUDA {}, and {} at {} is for CUDA {}.",
                                    cuda_version_text(survey.driver_version()), copies.name,
                                    winner->path.string(), cuda_version_text(winner->probe.cuda_version)),
                        fmt::format("{}. Or {}.", replace(survey, copies),
                                    driver_update(survey, winner->probe.cuda_version / 1000 * 1000))});
  } else if (const Found* better = better_copy(survey, copies);
             better != nullptr && better->probe.number > winner->probe.number) {
    findings.push_back({Severity::kWarning, "older_copy_wins",
                        fmt::format("{} {} at {} is used in place of {}.", copies.name, winner->probe.version,
                                    winner->path.string(), better->probe.version),
                        choose(copies, *better) + ", unless that is meant."});
  }
}

void diagnose_card(const Survey& survey, const Found& nvrtc, const ProbedCard& card, Diagnoses& findings) {
  if (compiles_for(nvrtc, card)) return;
  // NVRTC 13 dropped the cards before Turing, and NVRTC 12 those before Maxwell.
  constexpr int kOldestForCuda12 = 50;
  const bool is_old = card.capability < std::ranges::min(nvrtc.probe.capabilities);
  std::string fix = (is_old ? replace(survey, survey.nvrtc, kCuda12) : replace(survey, survey.nvrtc)) + ".";
  if (card.capability < kOldestForCuda12)
    fix = "No NVRTC that Tenon can use knows this card. Use --device cpu.";
  findings.push_back({Severity::kError, is_old ? "card_too_old" : "card_too_new",
                      fmt::format("The {} (sm_{}) is too {} for NVRTC {}, which compiles for sm_{}.",
                                  card.name, card.capability, is_old ? "old" : "new", nvrtc.probe.version,
                                  fmt::join(nvrtc.probe.capabilities, ", ")),
                      fix});
}

}  // namespace

void diagnose_libraries(const Survey& survey, Diagnoses& findings) {
  diagnose_copies(survey, survey.nvrtc, Severity::kError, findings);
  diagnose_copies(survey, survey.cublaslt, Severity::kWarning, findings);
  diagnose_copies(survey, survey.cudnn, Severity::kWarning, findings);

  const std::vector<ProbedCard> cards = survey.cards();
  if (!cards.empty() && std::ranges::none_of(survey.nvrtc.all, &Found::is_tried)) {
    findings.push_back(
        {Severity::kWarning, "no_nvrtc",
         "There is no NVRTC, so the GPU can run engines that suit it, but none can be built for it.",
         replace(survey, survey.nvrtc) + "."});
  }
  if (survey.nvrtc.working() == nullptr) return;
  std::vector<int> seen;
  for (const ProbedCard& card : cards) {
    if (std::ranges::count(seen, card.capability) == 0)
      diagnose_card(survey, *survey.nvrtc.working(), card, findings);
    seen.push_back(card.capability);
  }
}

void diagnose_tenon(const Survey& survey, Diagnoses& findings) {
  const std::array<std::pair<const Copies*, const char*>, 3> searches{{{&survey.library, "the loader's path"},
                                                                       {&survey.command, "PATH"},
                                                                       {&survey.package, "Python's path"}}};
  for (const auto& [copies, search_path] : searches) {
    for (const Found& copy : copies->all) {
      if (copy.probe.version == tenon_release()) continue;
      const std::string state =
          copy.works() ? fmt::format("is Tenon {}, and this is {}", copy.probe.version, tenon_release())
                       : "does not work: " + copy.probe.problem;
      // Any copy of the library may be the one that another program loads.
      const bool matters = copy.wins || copies == &survey.library;
      findings.push_back({matters ? Severity::kWarning : Severity::kNote, "other_tenon",
                          fmt::format("The {} at {} {}.", copies->name, copy.path.string(), state),
                          fmt::format("Upgrade or remove it, or take {} off {}.",
                                      copy.path.parent_path().string(), search_path)});
    }
  }
}

}  // namespace tenon::api
