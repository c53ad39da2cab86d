#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "backends/cpu/simd_targets.h"
// After the list of targets.
#include <hwy/targets.h>

namespace tenon::backends::cpu {

inline void on_each_instruction_set(const std::function<void()>& body) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace tenon::backends::cpu
