#include "builder/trial.h"

#include <algorithm>

#include "base/error.h"
#include "builder/samples.h"
#include "builder/step_check.h"
#include "ir/compact.h"

namespace tenon::builder {
namespace {

using backends::Address;

// On each side of the output.
constexpr int64_t kGuardBytes = 1024;
constexpr std::byte kPoison{0xff};
// Inputs repeat after this many elements: a prime, so that no stride can hide a wrong index.
constexpr int64_t kNoisePeriod = 65521;

// An offset that gives an operand no more alignment than its view promises.
int64_t misalignment(const ir::View& view) { return view.alignment % ir::kRowAlignment; }

// Of about the size that real ones have, so that the results do not all saturate.
ir::Tensor random_codes(const ir::Task& task, DType carrier, int64_t count, uint32_t seed) {
  const auto format = ir::float_format(task.precision.operands);
  const float lowest = carrier == DType::kUint8 && !format ? 0 : -32;
  std::vector<float> codes = random_tensor(DType::kFp32, {count}, seed, lowest, 32).to_vector<float>();
  for (float& code : codes)
    code = format ? static_cast<float>(ir::encode(*format, code, /*saturates=*/true)) : code;
  return ir::Tensor::from(carrier, {count}, codes);
}

}  // namespace

void TrialConstants::prepare(const ir::Graph& graph, const lowering::Job& job, const backends::Tactic& tactic,
                             const Site& site) {
  for (int operand = 0; operand < std::ssize(job.operands); ++operand) {
    if (job.task.operands[operand].is_constant && !arranged_.contains(key_of(operand, tactic)))
      arranged_[key_of(operand, tactic)] = site.ahead(arranger(graph, job, operand, tactic));
  }
}

Trial::Trial(const ir::Graph& graph, const lowering::Job& job, const TrialConstants& constants,
             const ir::Bindings& bindings, const Site& site)
    : graph_(graph),
      job_(job),
      constants_(constants),
      bindings_(bindings),
      site_(site),
      padded_bytes_(job.task.output().span_bytes(bindings) + 2 * kGuardBytes),
      expected_(allocate(padded_bytes_)),
      actual_(allocate(padded_bytes_)),
      fault_(allocate(sizeof(uint32_t))) {
  for (int operand = 0; operand + 1 < std::ssize(job.operands); ++operand)
    inputs_.push_back(job.task.operands[operand].is_constant ? nullptr : random_operand(operand));
}

void Trial::expect_result_of(const backends::Tactic& tactic, const backends::Executable& executable) {
  run(call_for(tactic, executable, expected_), expected_);
}

void Trial::expect_result_of(std::span<const backends::Executable* const> stages) {
  const backends::Call whole = call_for({}, *stages.back(), expected_);
  site_.stream.fill(expected_, kPoison, padded_bytes_);
  Address carried = nullptr;
  for (int stage = 0; stage < std::ssize(stages); ++stage) {
    const std::vector<ir::View>& views = job_.task.stages[stage].operands;
    backends::Call call{stages[stage], {}, fault_};
    for (int operand = 0; operand < std::ssize(views); ++operand) {
      const std::optional<int> given = job_.task.operand_of(stage, operand);
      if (!given && operand + 1 == std::ssize(views)) carried = allocate(views.back().span_bytes(bindings_));
      call.operands.push_back(given ? whole.operands[*given] : carried);
    }
    if (views.back().span_bytes(bindings_) > 0) site_.stream.launch(call, bindings_);
  }
  site_.stream.synchronize();
}

Address Trial::allocate(int64_t bytes) { return memory_.emplace_back(site_.device().allocate(bytes)).get(); }

Address Trial::constant_operand(int operand, const backends::Tactic& tactic) {
  const TrialConstants::Key key = TrialConstants::key_of(operand, tactic);
  const Bytes& bytes = constants_.get(key);
  if (site_.is_on_host()) return const_cast<Address>(bytes.data());  // No tactic writes to a constant.
  Address& address = uploaded_[key];
  if (address == nullptr) {
    address = allocate(std::ssize(bytes));
    site_.stream.upload(address, bytes.span());
  }
  return address;
}

Address Trial::random_operand(int operand) {
  const ir::View& view = job_.task.operands[operand];
  const int64_t bytes = view.span_bytes(bindings_);
  const Address address = allocate(bytes + ir::kRowAlignment) + misalignment(view);
  // Indices must be in range, and only zero is in range of any axis.
  if (job_.task.checks_indices() && is_integer(view.dtype)) {
    site_.stream.fill(address, std::byte{0}, bytes);
    return address;
  }
  const int64_t count = std::min(bytes / size_of(view.dtype), kNoisePeriod);
  const bool holds_codes = job_.task.precision.multiplies_codes() && ir::is_code(view.dtype);
  const Bytes noise = (holds_codes ? random_codes(job_.task, view.dtype, count, operand)
                                   : random_tensor(view.dtype, {count}, operand, -1, 1))
                          .bytes();
  site_.stream.upload(address, noise.span());
  for (int64_t filled = std::ssize(noise); filled < bytes; filled *= 2) {
    site_.stream.copy(address + filled, address, std::min(filled, bytes - filled));
  }
  return address;
}

backends::Call Trial::call_for(const backends::Tactic& tactic, const backends::Executable& executable,
                               Address padded_output) {
  backends::Call call{&executable, inputs_, fault_};
  for (int operand = 0; operand < std::ssize(inputs_); ++operand) {
    if (inputs_[operand] == nullptr) call.operands[operand] = constant_operand(operand, tactic);
  }
  call.operands.push_back(padded_output + kGuardBytes + misalignment(job_.task.output()));
  return call;
}

void Trial::run(const backends::Call& call, Address padded_output) {
  site_.stream.fill(padded_output, kPoison, padded_bytes_);
  site_.stream.launch(call, bindings_);
  site_.stream.synchronize();
}

bool Trial::wrote_outside_output() {
  const ir::View& view = job_.task.output();
  std::vector<std::byte> bytes(padded_bytes_);
  site_.stream.download(bytes, actual_);
  const uint64_t poison = ~uint64_t{0};
  ir::copy_strided(view.dtype, ir::evaluate(view.shape, bindings_),
                   reinterpret_cast<const std::byte*>(&poison), ir::Extents(view.shape.size()),
                   bytes.data() + kGuardBytes + misalignment(view), ir::evaluate(view.strides, bindings_));
  return std::ranges::count(bytes, kPoison) != padded_bytes_;
}

void Trial::check(const backends::Tactic& tactic, const backends::Executable& executable) {
  const backends::Call call = call_for(tactic, executable, actual_);
  run(call, actual_);
  const std::optional<DType> codes = job_.task.result_codes();
  const DType dtype = codes.value_or(job_.task.output().dtype);
  backends::Difference found =
      site_.stream.compare(dtype, expected_, actual_, padded_bytes_ / size_of(dtype));
  if (codes && !is_compact(*codes)) found.mismatches = 0;  // They may be a step apart.
  if (is_within_rounding(found, job_.task)) return;

  // Two honest kernels can differ by more than that. The interpreter decides.
  if (wrote_outside_output()) throw check_failed("it writes outside its output");
  const Snapshot operands = take_snapshot(job_.task, call, bindings_, site_.stream);
  if (const auto fault = check_step(graph_, job_, operands, bindings_, site_.pool).fault)
    throw check_failed("{}", *fault);
}

double Trial::seconds(const backends::Tactic& tactic, const backends::Executable& executable) {
  // A chain of short launches overlaps as a network's steps do, and hides the cost of starting a replay.
  constexpr double kChainSeconds = 200e-6;
  const int length = static_cast<int>(
      std::clamp(kChainSeconds / tactic.estimated_seconds, site_.is_on_host() ? 1.0 : 2.0, 16.0));
  std::vector<backends::Call> chain(length, call_for(tactic, executable, actual_));
  for (int position = 1; position < length; ++position) chain[position].after = {position - 1};
  const auto recording = site_.stream.record(chain, bindings_);
  const std::vector<double> times = site_.stream.time(4, [&] { site_.stream.replay(*recording); });
  return std::ranges::min(times) / length;
}

}  // namespace tenon::builder
