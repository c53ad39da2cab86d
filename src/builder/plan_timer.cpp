#include "builder/plan_timer.h"

#include <algorithm>

#include "builder/samples.h"

namespace tenon::builder {
namespace {

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace

PlanTimer::PlanTimer(const runtime::Plan& plan, const Site& site)
    : stream_(site.stream),
      program_(plan, site.workshop.device),
      workspace_(program_, plan.typical_bindings(), stream_),
      calls_(workspace_.calls()),
      recording_(stream_.record(calls_, workspace_.bindings())) {
  workspace_.upload_inputs(sample_inputs(plan, workspace_.bindings()));
}

std::vector<backends::Call> PlanTimer::calls_with(const std::vector<int>& steps,
                                                  const backends::Executable& executable) const {
  std::vector<backends::Call> calls = calls_;
  for (size_t entry = 0; entry < calls.size(); ++entry) {
    if (std::ranges::binary_search(steps, workspace_.schedule().entries[entry].step))
      calls[entry].executable = &executable;
  }
  return calls;
}

double PlanTimer::time_ratio_with(const std::vector<int>& steps, const backends::Executable& executable) {
  return time_ratio(calls_with(steps, executable));
}

double PlanTimer::time_ratio_in_order() {
  std::vector<backends::Call> calls = calls_;
  for (int entry = 1; entry < std::ssize(calls); ++entry) calls[entry].after = {entry - 1};
  return time_ratio(calls);
}

void PlanTimer::adopt(const std::vector<int>& steps, const backends::Executable& executable) {
  calls_ = calls_with(steps, executable);
  recording_ = stream_.record(calls_, workspace_.bindings());
}

double PlanTimer::time_ratio(const std::vector<backends::Call>& variant) {
  // The two take turns, so that a drifting clock speed favours neither.
  constexpr int kPairs = 11;
  const auto rival = stream_.record(variant, workspace_.bindings());
  int turn = 0;
  const std::vector<double> times =
      stream_.time(2 * kPairs, [&] { stream_.replay(turn++ % 2 == 0 ? *recording_ : *rival); });
  std::vector<double> ratios;
  for (size_t first = 0; first < times.size(); first += 2) ratios.push_back(times[first + 1] / times[first]);
  return median(std::move(ratios));
}

}  // namespace tenon::builder
