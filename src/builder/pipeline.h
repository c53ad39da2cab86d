#pragma once

// The two ways from a simplified graph to a verified program.

#include <algorithm>
#include <span>
#include <vector>

#include "builder/interface.h"
#include "builder/samples.h"
#include "builder/site.h"
#include "builder/verification.h"

namespace tenon::builder {

struct PrecisionChoice {
  Precision precision = Precision::kFp32;
  std::vector<bool> pinned;  // By layer: whether it stays in FP32.

  bool is_all_fp32() const { return precision == Precision::kFp32 || std::ranges::count(pinned, false) == 0; }
};

// Adds the reports to `checks`, and returns the verification that has drifted furthest, if any has.
std::optional<Verification> collect_reports(std::vector<Verification> verifications,
                                            std::vector<CheckInfo>& checks);

// Keeps more layers in FP32, and returns true. If all are already, it warns or throws.
bool answer_drift(const Verification& failed, PrecisionChoice& choice, const ir::Graph& model,
                  const Site& site);

// One plan, tuned for the model's typical sizes, with a check for each sample.
Built build_straight(const Configured& model, const ir::Graph& simplified, PrecisionChoice choice,
                     std::span<const Sample> samples, const Site& site);

// A script for the host, and such a plan for each of its parts.
Built build_scripted(const Configured& model, const ir::Graph& simplified, PrecisionChoice choice,
                     const Site& site);

}  // namespace tenon::builder
