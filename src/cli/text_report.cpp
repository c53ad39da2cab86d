#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "console.h"
#include "report.h"
#include "table.h"

namespace tenon::cli {
namespace {

constexpr Align kRight = Align::kRight;

// Divides by `base` for each unit after the first, until the number is short.
std::string scaled(int64_t number, double base, const std::vector<std::string_view>& units) {
  auto value = static_cast<double>(number);
  size_t unit = 0;
  for (; value >= base && unit + 1 < units.size(); ++unit) value /= base;
  return fmt::format("{:.{}f}{}", value, unit == 0 ? 0 : 2, units[unit]);
}

std::string count_text(int64_t count) { return scaled(count, 1000, {"", " k", " M", " G", " T"}); }
std::string count_cell(int64_t count) { return count == 0 ? "" : count_text(count); }
std::string bytes_text(int64_t bytes) { return scaled(bytes, 1024, {" B", " KiB", " MiB", " GiB"}); }
std::string time_text(double ms) { return fmt::format("{:.{}f} ms", ms, ms < 1 ? 4 : 2); }

template <class Size>
std::string shape_text(const std::vector<Size>& shape) {
  return shape.empty() ? "scalar" : fmt::to_string(fmt::join(shape, "x"));
}

// Long lists are cut short; the JSON has them whole.
std::string list_text(const std::vector<std::string>& names) {
  constexpr int kShown = 3;
  if (names.size() <= kShown) return fmt::to_string(fmt::join(names, ", "));
  return fmt::format("{} and {} more", fmt::join(names.begin(), names.begin() + kShown, ", "),
                     names.size() - kShown);
}

void print_heading(const Description& engine) {
  fmt::print("{} engine on {} ({})\n", name_of(engine.precision), engine.device, engine.device_name);
  if (engine.needs_host) fmt::print("It needs the host, which reads sizes or conditions during each run\n");
}

void print_ports(const Description& engine) {
  Table table({{"Port"}, {"Name"}, {"Type"}, {"Shape"}, {}});
  const auto add = [&](const char* role, const PortInfo& port) {
    std::vector<std::string> known;
    for (const int64_t size : port.shape) known.push_back(size < 0 ? "?" : std::to_string(size));
    const std::string sizes = shape_text(known);
    const std::string dynamic =
        shape_text(port.dims) == sizes ? "" : fmt::format("dynamic: [{}]", fmt::join(port.dims, ", "));
    table.add({role, port.name, std::string(name_of(port.type)), sizes, dynamic});
  };
  for (const PortInfo& input : engine.inputs) add("input", input);
  for (const PortInfo& output : engine.outputs) add("output", output);
  table.print();
}

void print_layers(const Description& engine) {
  Table table({{"Layer"},
               {"Op"},
               {"Output"},
               {"Precision"},
               {"Parameters", kRight},
               {"Multiply-adds", kRight},
               {"Steps"}});
  for (const LayerInfo& layer : engine.layers) {
    std::vector<std::string> steps;
    for (const int step : layer.steps) {
      steps.push_back(fmt::format("{}: {}", step, engine.steps[step].tactic));
    }
    table.add({layer.name, layer.op, shape_text(layer.shape),
               layer.precision +
                   (layer.kept_in_fp32.empty() ? "" : fmt::format(" (pinned: {})", layer.kept_in_fp32)),
               count_cell(layer.parameters), count_cell(layer.multiply_adds), list_text(steps)});
  }
  table.print();
}

// The most sensitive first.
void print_calibrated_layers(const Description& engine) {
  std::vector<LayerInfo> layers = engine.layers;
  std::erase_if(layers,
                [](const LayerInfo& layer) { return !layer.sensitivity && layer.kept_from_8_bits.empty(); });
  if (layers.empty()) return;
  std::ranges::stable_sort(layers, std::greater(), &LayerInfo::sensitivity);
  Table table({{"Calibrated layer"}, {"Sensitivity", Align::kRight}, {"Precision"}, {"Kept from 8 bits"}});
  for (const LayerInfo& layer : layers) {
    table.add({layer.name, layer.sensitivity ? fmt::format("{:.1e}", *layer.sensitivity) : "",
               layer.precision, layer.kept_from_8_bits});
  }
  table.print();
}

void print_totals(const Description& engine) {
  Table table({{}, {}});
  table.add({"Layers", fmt::format("{}, run as {} steps", engine.layers.size(), engine.steps.size())});
  table.add({"Parameters", count_text(engine.parameters)});
  table.add({"Multiply-adds", count_text(engine.multiply_adds)});
  table.add({"Weights", bytes_text(engine.memory.weight_bytes)});
  table.add(
      {"Activations", fmt::format("{} (at most {} alive at once)", bytes_text(engine.memory.arena_bytes),
                                  bytes_text(engine.memory.live_bytes))});
  std::map<std::string, std::vector<std::string>> pinned, exempt;
  for (const LayerInfo& layer : engine.layers) {
    if (!layer.kept_in_fp32.empty()) pinned[layer.kept_in_fp32].push_back(layer.name);
    if (!layer.kept_from_8_bits.empty()) exempt[layer.kept_from_8_bits].push_back(layer.name);
  }
  for (const auto& [reason, names] : pinned)
    table.add({fmt::format("In fp32 ({})", reason), list_text(names)});
  for (const auto& [reason, names] : exempt)
    table.add({fmt::format("Not in {} ({})", name_of(engine.precision), reason), list_text(names)});
  if (!engine.targets.empty()) table.add({"Compiled for", fmt::to_string(fmt::join(engine.targets, ", "))});
  for (const auto& [name, version, plugin] : engine.operators)
    table.add(
        {"Needs", fmt::format("{}, version {}{}", name, version, plugin.empty() ? "" : ", from " + plugin)});
  table.print();
}

void print_check(const CheckInfo& check) {
  std::vector<std::string> shapes;
  for (const auto& [name, shape] : check.shapes) shapes.push_back(name + ":" + shape_text(shape));
  Table about({{}, {}});
  about.add({"Checked at", fmt::to_string(fmt::join(shapes, " "))});
  about.add({"Samples", check.samples});
  about.add({"Reference", check.reference});
  if (!check.gaps.empty()) about.add({"Gaps", check.gaps});
  about.print();
  if (check.outputs.empty()) return;

  Table errors({{"Output"}, {"Relative L2 error", kRight}, {"Worst element", kRight}, {"Tolerance", kRight}});
  for (const OutputError& output : check.outputs) {
    errors.add({output.name, fmt::format("{:.1e}", output.relative_l2),
                fmt::format("{:.1e}", output.worst_element), fmt::format("{:.1e}", check.tolerance)});
  }
  errors.print();
}

// All of a few. Of many, the last, which is the one that has failed if any has, or else the worst.
void print_checks(const std::vector<CheckInfo>& checks, bool has_failed) {
  constexpr size_t kShown = 4;
  if (checks.size() <= kShown) return void(std::ranges::for_each(checks, print_check));
  const auto error_of = [](const CheckInfo& check) {
    return check.outputs.empty() ? 0
                                 : std::ranges::max(check.outputs, {}, &OutputError::relative_l2).relative_l2;
  };
  fmt::print("\n{} samples were checked, and this is the {}\n", checks.size(),
             has_failed ? "first to fail" : "worst");
  print_check(has_failed ? checks.back() : *std::ranges::max_element(checks, {}, error_of));
}

void print_steps_up_to(const CheckReport& report, int last) {
  constexpr int kShown = 5;
  const auto cell = [](const std::optional<double>& number) {
    return number ? fmt::format("{:.1e}", *number) : "";
  };
  Table table({{"Step", kRight},
               {"Own error", kRight},
               {"Total error", kRight},
               {"Largest", kRight},
               {"Precision"},
               {"Tactic"},
               {"Layers"}});
  for (int position = std::max(0, last + 1 - kShown); position <= last; ++position) {
    const StepCheck& check = report.steps[position];
    table.add({std::to_string(position), cell(check.own_error), cell(check.total_error), cell(check.largest),
               check.step.precision, check.step.tactic, list_text(check.step.layers)});
  }
  table.print();
}

void print_verdict(const CheckReport& report) {
  if (!report.finding) {
    const auto checked =
        std::ranges::count_if(report.steps, [](const StepCheck& step) { return step.own_error.has_value(); });
    fmt::print("\nPassed. {} of {} steps were also checked one by one\n", checked, report.steps.size());
    return;
  }
  const Finding& finding = *report.finding;
  if (finding.step) print_steps_up_to(report, *finding.step);
  fmt::print("\nFailed ({}): {}\n{}\n", name_of(finding.cause), printable(finding.message), finding.advice);
  if (!finding.reproducer.empty())
    fmt::print("Wrote a reproducer to {}\n", printable(finding.reproducer.string()));
}

void print_timing(const BenchResult& result) {
  Table table({{}, {}});
  table.add({"Median", fmt::format("{} ({:.0f} runs a second)", time_text(result.percentile_ms(50)),
                                   1000 / result.percentile_ms(50))});
  table.add({"Fastest", time_text(result.percentile_ms(0))});
  table.add({"90th percentile", time_text(result.percentile_ms(90))});
  table.add({"99th percentile", time_text(result.percentile_ms(99))});
  table.add({"Slowest", time_text(result.percentile_ms(100))});
  table.add({"Runs", std::to_string(result.compute_ms.size())});
  if (result.streams > 1)
    table.add({"Throughput",
               fmt::format("{:.0f} runs a second on {} streams", result.runs_per_second, result.streams)});
  table.add({"Upload", time_text(result.upload_ms)});
  table.add({"Download", time_text(result.download_ms)});
  table.print();
}

std::string percent_cell(double part, double whole) {
  return part > 0 && whole > 0 ? fmt::format("{:.1f}%", 100 * part / whole) : "";
}

void print_peak_rates(const BenchResult& result) {
  Table table({{}, {}});
  if (result.peak_bytes_per_second > 0)
    table.add({"Memory's peak", fmt::format("{:.0f} GB/s", result.peak_bytes_per_second / 1e9)});
  for (const auto& [precision, rate] : result.peak_multiply_adds_per_second)
    table.add({"Peak in " + precision, fmt::format("{:.0f} GFLOP/s", 2 * rate / 1e9)});
  table.print();
}

void print_profile(const Description& engine, const BenchResult& result) {
  const double total = std::accumulate(result.step_ms.begin(), result.step_ms.end(), 0.0);
  double total_limit = 0;
  Table table({{"Step", kRight},
               {"Time", kRight},
               {"Share", kRight},
               {"GFLOP/s", kRight},
               {"Limit", kRight},
               {"Bound"},
               {"Reached", kRight},
               {"Tactic"},
               {"Layers"}});
  for (size_t i = 0; i < result.step_ms.size(); ++i) {
    const StepInfo& step = engine.steps[i];
    const double ms = result.step_ms[i];
    const StepLimit& limit = result.step_limits[i];
    const double gflops = ms > 0 ? 2e-6 * static_cast<double>(step.multiply_adds) / ms : 0;
    table.add({std::to_string(i), time_text(ms), percent_cell(ms, total),
               gflops == 0 ? "" : fmt::format("{:.0f}", gflops), time_text(limit.ms()),
               std::string(limit.bound()), percent_cell(limit.ms(), ms), step.tactic,
               list_text(step.layers)});
    total_limit += limit.ms();
  }
  table.add({"All", time_text(total), "", "", time_text(total_limit), "", percent_cell(total_limit, total),
             "each timed by itself"});
  table.print();
  print_peak_rates(result);
  if (result.timeline.empty()) return;
  fmt::print("\nThe trace {}\n",
             result.is_timeline_measured
                 ? "shows when each step started and ended within one run"
                 : "is a model: each step takes its time from above, once those that it follows have ended");
}

class TextReport final : public Report {
 public:
  void built(const Description& engine, const std::filesystem::path& file, double seconds) const override {
    print_heading(engine);
    print_ports(engine);
    print_totals(engine);
    print_checks(engine.checks, /*has_failed=*/false);
    fmt::print("\nWrote {} ({}) in {:.1f} s\n", file.string(),
               bytes_text(static_cast<int64_t>(std::filesystem::file_size(file))), seconds);
  }

  void ran(const Description& engine, const std::vector<WrittenOutput>& outputs) const override {
    print_heading(engine);
    Table table({{"Output"}, {"Type"}, {"Shape"}, {"File"}});
    for (const auto& [name, array, file] : outputs) {
      table.add({name, std::string(name_of(array.type)), shape_text(array.shape), file.string()});
    }
    table.print();
  }

  void benched(const Description& engine, const BenchResult& result) const override {
    print_heading(engine);
    print_ports(engine);
    if (!result.step_ms.empty()) print_profile(engine, result);
    print_totals(engine);
    print_timing(result);
  }

  void checked(const CheckReport& report) const override {
    print_heading(report.description);
    print_totals(report.description);
    print_checks(report.checks, report.finding.has_value());
    print_verdict(report);
  }

  void inspected(const Description& engine) const override {
    print_heading(engine);
    print_ports(engine);
    print_layers(engine);
    print_calibrated_layers(engine);
    print_totals(engine);
    std::ranges::for_each(engine.checks, print_check);
  }
};

}  // namespace

std::unique_ptr<Report> text_report() { return std::make_unique<TextReport>(); }

}  // namespace tenon::cli
