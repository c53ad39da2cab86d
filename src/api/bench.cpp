#include "tenon/bench.h"

#include <algorithm>
#include <cmath>

#include "api/boundary.h"
#include "api/state.h"
#include "base/stopwatch.h"
#include "builder/rehearsal.h"
#include "builder/samples.h"
#include "runtime/walker.h"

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

// By the host's clock, since the host does part of the work. The CPU runs on the caller's arrays in place.
double transfer_ms(const runtime::Program& program, backends::Stream& stream,
                   const std::function<void()>& transfer) {
  if (program.device().info().memory == Memory::kHost) return 0;
  std::vector<double> times(kFewRepeats);
  for (double& time : times) {
    const Stopwatch stopwatch;
    transfer();
    stream.synchronize();
    time = stopwatch.seconds();
  }
  return median_ms(std::move(times));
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
    return transfer_ms(program_, *stream_, [&] { workspace_.upload_inputs(inputs_); });
  }

  double download_ms() {
    std::vector<std::vector<std::byte>> outputs;
    for (const runtime::PlanPort& port : program_.plan().outputs)
      outputs.emplace_back(port.bytes(workspace_.bindings()));
    return transfer_ms(program_, *stream_, [&] {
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

  const runtime::Program& program_;
  std::unique_ptr<backends::Stream> stream_;
  runtime::Workspace workspace_;
  std::vector<ir::Tensor> inputs_;
};

// For a program that needs the host, by the host's clock.
BenchResult bench_script(const runtime::Program& program, const ir::Bindings& bindings,
                         const BenchOptions& options) {
  const auto stream = program.device().create_stream(backends::StreamUse::kRunning);
  runtime::Walker walker(program, *stream, 4 * builder::kMaxSampleTrips);
  std::vector<runtime::Held> inputs;
  std::vector<runtime::Held> outputs;
  const auto run = [&] {
    const Stopwatch stopwatch;
    outputs = walker.run(inputs, bindings);
    stream->synchronize();
    return stopwatch.seconds() * 1000;
  };
  std::string failure;
  std::vector<ir::Tensor> samples;
  for (const std::vector<ir::Tensor>& guess : builder::guess_inputs(program.plan().inputs, bindings)) {
    samples = guess;
    inputs.clear();
    for (const ir::Tensor& sample : samples) {
      walker.address_of(inputs.emplace_back(runtime::Held::on_host(sample)));
      inputs.back().host.reset();
    }
    if ((failure = builder::failure_of(run)).empty()) break;
  }
  if (!failure.empty())
    throw bad_input("cannot time the model, since no made-up inputs suit it: {}", failure);

  BenchResult result;
  for (const Stopwatch warmup; warmup.seconds() < options.warmup_seconds;) run();
  for (const Stopwatch timed; result.compute_ms.empty() || timed.seconds() < options.seconds;)
    result.compute_ms.push_back(run());
  std::ranges::sort(result.compute_ms);
  result.upload_ms = transfer_ms(program, *stream, [&] {
    for (const ir::Tensor& sample : samples) {
      runtime::Held input = runtime::Held::on_host(sample);
      walker.address_of(input);
    }
  });
  result.download_ms = transfer_ms(program, *stream, [&] {
    for (runtime::Held output : outputs) walker.contents_of(output);
  });
  for (size_t position = 0; options.profile && position < program.parts().size(); ++position) {
    const runtime::Program& part = *program.parts()[position];
    const runtime::Plan& plan = program.plan().parts[position];
    std::ranges::copy(plan.can_run_as_tuned ? Bench(part, plan.typical_bindings()).step_ms()
                                            : std::vector<double>(plan.steps.size()),
                      std::back_inserter(result.step_ms));
  }
  return result;
}

}  // namespace

BenchResult bench(const Engine& engine, const BenchOptions& options) {
  return api::guarded([&] {
    for (const double seconds : {options.warmup_seconds, options.seconds}) {
      if (!std::isfinite(seconds) || seconds < 0) {
        throw bad_input("a benchmark's duration: expected 0 or more seconds, found {}", seconds);
      }
    }
    const Engine chosen = api::engine_for(engine, options.shapes);
    const runtime::Program& program = *chosen.state().program;
    const ir::Bindings bindings = runtime::bind_named_shapes(program.plan(), options.shapes);
    if (program.plan().needs_host()) return bench_script(program, bindings, options);
    Bench timer(program, bindings);
    BenchResult result{timer.compute_ms(options), timer.upload_ms(), timer.download_ms()};
    if (options.profile) result.step_ms = timer.step_ms();
    return result;
  });
}

}  // namespace tenon
