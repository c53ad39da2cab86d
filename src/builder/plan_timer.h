#pragma once

#include <memory>
#include <vector>

#include "builder/site.h"

namespace tenon::builder {

// Times variants of a whole plan against the plan as it stands. A ratio below 1 means that the variant is
// faster.
class PlanTimer {
 public:
  PlanTimer(const runtime::Plan& plan, const Site& site);

  double time_ratio_with(const std::vector<int>& steps, const backends::Executable& executable);
  // With each step after the one before it, so that no branches run side by side.
  double time_ratio_in_order();

  void adopt(const std::vector<int>& steps, const backends::Executable& executable);

 private:
  std::vector<backends::Call> calls_with(const std::vector<int>& steps,
                                         const backends::Executable& executable) const;
  double time_ratio(const std::vector<backends::Call>& variant);

  backends::Stream& stream_;
  runtime::Program program_;
  runtime::Workspace workspace_;
  std::vector<backends::Call> calls_;
  std::unique_ptr<backends::Recording> recording_;
};

}  // namespace tenon::builder
