#include "tenon/bench.h"

#include <algorithm>
#include <cmath>

#include "api/boundary.h"
#include "api/state.h"
#include "base/stopwatch.h"
#include "builder/samples.h"

namespace tenon {
namespace {

constexpr int kFewRepeats = 7;
constexpr double kLargestBatch = 1000;

// A step is timed in a chain of about this length, which hides the cost of starting a replay.
constexpr double kChainSeconds = 500e-6;
constexpr double kLongestChain = 32;

double median_ms(std::vector<double> seconds) {
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2] * 1000;
}

// How many times `each` fits in `total`, from 1 to `most`.
int times_that_fit(double each, double total, double most) {
  return static_cast<int>(std::clamp(total / std::max(each, 1e-9), 1.0, most));
}

class Bench {
 public:
  Bench(const runtime::Program& program, const ir::Bindings& bindings)
      : program_(program),
        stream_(program.device().create_stream(backends::StreamUse::kRunning)),
        workspace_(program, bindings, *stream_),
        inputs_(builder::sample_inputs(program.plan(), bindings)) {
    workspace_.upload_inputs(inputs_);
  }

  std::vector<double> compute_ms(const BenchOptions& options) {
    const auto recording = stream_->record(workspace_.calls(), workspace_.bindings());
    replay_for(options.warmup_seconds, *recording);
    std::vector<double> times = replay_for(options.seconds, *recording);
    for (double& time : times) time *= 1000;
    std::ranges::sort(times);
    return times;
  }

  double upload_ms() {
    return transfer_ms([&] { workspace_.upload_inputs(inputs_); });
  }

  double download_ms() {
    std::vector<std::vector<std::byte>> outputs;
    for (const runtime::PlanPort& port : program_.plan().outputs)
      outputs.emplace_back(port.bytes(workspace_.bindings()));
    return transfer_ms([&] {
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (!outputs[i].empty()) stream_->download(outputs[i], workspace_.frame().outputs[i]);
      }
    });
  }

  // Repeating a step changes nothing, so going in order gives each its real inputs.
  std::vector<double> step_ms() {
    std::vector<double> times(program_.plan().steps.size());
    for (size_t entry = 0; entry < workspace_.calls().size(); ++entry) {
      const backends::Call& call = workspace_.calls()[entry];
      const double alone_ms = chained_ms(call, 1);
      const int length = times_that_fit(alone_ms / 1000, kChainSeconds, kLongestChain);
      times[workspace_.schedule().entries[entry].step] = length == 1 ? alone_ms : chained_ms(call, length);
    }
    return times;
  }

 private:
  std::vector<double> replay(int repeats, backends::Recording& recording) {
    return stream_->time(repeats, [&] { stream_->replay(recording); });
  }

  // At least once.
  std::vector<double> replay_for(double seconds, backends::Recording& recording) {
    const Stopwatch stopwatch;
    std::vector<double> times = replay(1, recording);
    while (stopwatch.seconds() < seconds) {
      const double each = stopwatch.seconds() / static_cast<double>(times.size());
      const int repeats = times_that_fit(each, seconds - stopwatch.seconds(), kLargestBatch);
      std::ranges::copy(replay(repeats, recording), std::back_inserter(times));
    }
    return times;
  }

  double chained_ms(backends::Call call, int length) {
    call.after.clear();
    std::vector<backends::Call> chain(length, call);
    for (int link = 1; link < length; ++link) chain[link].after = {link - 1};
    return median_ms(replay(kFewRepeats, *stream_->record(chain, workspace_.bindings()))) / length;
  }

  // By the host's clock, since the host does part of the work. The CPU runs on the caller's arrays in place.
  double transfer_ms(const std::function<void()>& transfer) {
    if (program_.device().info().memory == Memory::kHost) return 0;
    std::vector<double> times(kFewRepeats);
    for (double& time : times) {
      const Stopwatch stopwatch;
      transfer();
      stream_->synchronize();
      time = stopwatch.seconds();
    }
    return median_ms(std::move(times));
  }

  const runtime::Program& program_;
  std::unique_ptr<backends::Stream> stream_;
  runtime::Workspace workspace_;
  std::vector<ir::Tensor> inputs_;
};

}  // namespace

BenchResult bench(const Engine& engine, const BenchOptions& options) {
  return api::guarded([&] {
    for (const double seconds : {options.warmup_seconds, options.seconds}) {
      if (!std::isfinite(seconds) || seconds < 0) {
        throw bad_input("a benchmark's duration: expected 0 or more seconds, found {}", seconds);
      }
    }
    const runtime::Program& program = *engine.state().program;
    Bench timer(program, runtime::bind_named_shapes(program.plan(), options.shapes));
    BenchResult result{timer.compute_ms(options), timer.upload_ms(), timer.download_ms()};
    if (options.profile) result.step_ms = timer.step_ms();
    return result;
  });
}

}  // namespace tenon
