#include "builder/builder.h"

#include <algorithm>

#include "base/error.h"
#include "base/stopwatch.h"
#include "builder/precision.h"
#include "builder/tuner.h"
#include "builder/verification.h"
#include "ir/flow.h"
#include "passes/simplify.h"

namespace tenon::builder {
namespace {

void check_options(const BuildOptions& options) {
  if (options.effort < 0 || options.effort > 3)
    throw bad_input("the effort must be from 0 to 3, not {}", options.effort);
  if (options.tolerance && !(*options.tolerance > 0))
    throw bad_input("the tolerance must be positive, not {}", *options.tolerance);
}

Compiled compile(ir::Graph graph, const Configured& model, Precision precision,
                 const std::vector<bool>& pinned, const Site& site) {
  choose_precision(graph, precision, pinned);
  lowering::Lowered lowered = lowering::lower(graph, model.largest());
  runtime::Plan plan = Tuner(graph, model.symbols, lowered, site).run();
  return {std::move(graph), std::move(lowered),
          std::make_shared<runtime::Program>(std::move(plan), site.workshop.device)};
}

// Pins the layers that overflow, or, if there are no new ones, more from the start of the model, whose errors
// all later layers magnify. Returns false if none was left.
bool promote(std::vector<bool>& pinned, const Verification& failed, const ir::Graph& graph, const Log& log) {
  ir::Sources layers = failed.overflowing;
  std::erase_if(layers, [&](int layer) -> bool { return pinned[layer]; });
  if (!layers.empty()) {
    log.info("keeping {} in fp32, since fp16 overflows there", graph.describe(layers));
    for (const int layer : layers) pinned[layer] = true;
    return true;
  }
  for (const int64_t count : {std::ssize(pinned) / 8, std::ssize(pinned) / 2}) {
    if (std::count(pinned.begin(), pinned.begin() + count, false) == 0) continue;
    log.info("{}, so the first {} of {} layers are kept in fp32", failed.drift.value_or(""), count,
             pinned.size());
    std::fill_n(pinned.begin(), count, true);
    return true;
  }
  if (std::ranges::count(pinned, false) == 0) return false;
  log.warn("{}, so all layers are kept in fp32. For speed, raise the tolerance or keep chosen layers in fp32",
           failed.drift.value_or(""));
  pinned.assign(pinned.size(), true);
  return true;
}

}  // namespace

Built build(const ir::Graph& imported, const BuildOptions& options, const Workshop& workshop) {
  check_options(options);
  ThreadPool pool(workshop.threads);
  const auto stream = workshop.device->create_stream(backends::StreamUse::kBuilding);
  const Site site{options, workshop, pool, *stream};

  Precision precision = options.precision;
  if (site.is_on_host() && precision == Precision::kTf32) precision = Precision::kFp32;
  if (site.is_on_host() && precision == Precision::kFp16)
    site.log().info("on the CPU, fp16 rounds as a GPU would, and is no faster than fp32");

  const Configured model = configure(imported, options, site.log());
  std::vector<bool> pinned = find_layers(model.graph, options.keep_fp32);
  const ir::Graph simplified = passes::simplify(model.graph, pool);
  if (ir::has_control(simplified))
    throw bad_input("control flow and sizes that depend on data cannot be compiled yet");
  for (;;) {
    const Compiled compiled = compile(simplified, model, precision, pinned, site);
    Built built{compiled.program};
    std::optional<Verification> worst;
    for (const ir::Bindings& bindings : model.shapes_to_check()) {
      const Stopwatch stopwatch;
      Verification verification = verify(compiled, model, bindings, site);
      site.log().debug("verified against {} in {:.2f} s", verification.report.reference, stopwatch.seconds());
      built.checks.push_back(verification.report);
      if (verification.drift && (!worst || verification.is_garbage)) worst = std::move(verification);
    }
    if (!worst) return built;
    if (precision != Precision::kFp32 && promote(pinned, *worst, model.graph, site.log())) continue;
    if (worst->is_garbage || options.strict) throw check_failed("even in fp32, {}", *worst->drift);
    site.log().warn(
        "on random inputs, {}. Every step is right on its own, so the model may be that sensitive",
        *worst->drift);
    return built;
  }
}

}  // namespace tenon::builder
