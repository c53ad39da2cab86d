#pragma once

// The figures of `tenon check` for each step, and what they say of drift that no fault explains.

#include "builder/verification.h"

namespace tenon::builder {

// By step. Their StepInfo is left empty.
std::vector<StepCheck> profile_steps(const Compiled& compiled, const Verification& verification,
                                     const Site& site);

// Overflow or rounding, at the first step that shows it.
Fault blame_precision(const Compiled& compiled, std::span<const StepCheck> steps, const Comparison& drifted);

// Rounding, at the calibrated layer whose input 8 bits change most. The steps' own figures cannot show that,
// since they are measured against the rounded graph. Nothing if no such layer has 8 bits.
std::optional<Fault> blame_8_bits(const Subject& subject, const PrecisionChoice& choice,
                                  const Verification& drifted, const Site& site);

}  // namespace tenon::builder
