#include "runtime/executor.h"

#include <algorithm>

#include "base/error.h"

namespace tenon::runtime {
namespace {

using backends::Address;

Address start_of(const Array& array) { return static_cast<Address>(array.data); }

// The stream returns to its own queue afterwards, since the caller may destroy theirs.
template <class Body>
void on_callers_stream(backends::Stream& stream, void* native, const Body& body) {
  stream.redirect(native);
  try {
    body();
  } catch (...) {
    stream.redirect(std::nullopt);
    throw;
  }
  stream.redirect(std::nullopt);
}

}  // namespace

Executor::Executor(std::shared_ptr<const Program> program)
    : program_(std::move(program)),
      device_memory_(program_->device().info().memory),
      stream_(program_->device().create_stream(backends::StreamUse::kRunning)),
      // A loop holds one run's results while it makes the next.
      results_(program_->device(), 2 * program_->plan().outputs.size()),
      input_staging_(program_->plan().inputs.size()),
      output_staging_(program_->plan().outputs.size()),
      fault_word_(allocate_fault_word(program_->device(), *stream_)) {
  frame_.inputs.resize(input_staging_.size());
  frame_.outputs.resize(output_staging_.size());
  frame_.fault = fault_word_.get();
}

Executor::~Executor() {
  try {
    stream_->synchronize();  // Queued work still uses the arena.
  } catch (const Error&) {
    // A device that has failed runs nothing more.
  }
}

std::vector<Array> Executor::run(const NamedArrays& inputs) {
  ShapedProgram& shaped = select(inputs);
  check_input_memory(*program_, inputs_);
  const Memory memory = has_input_in(Memory::kCuda) ? Memory::kCuda : Memory::kHost;
  std::vector<Array> outputs;
  outputs.reserve(shaped.output_shapes().size());
  for (const PlanPort& port : program_->plan().outputs) {
    Array output{port.type.dtype, shaped.output_shapes()[outputs.size()], nullptr, memory};
    output.owner = memory == device_memory_ ? results_.take(output.bytes()) : allocate_zeroed(output.bytes());
    output.data = output.owner.get();
    outputs.push_back(std::move(output));
  }
  const auto run_and_wait = [&] {
    execute(shaped, outputs);
    stream_->synchronize();
  };
  if (memory == Memory::kCuda) {
    on_callers_stream(*stream_, nullptr, run_and_wait);
  } else {
    run_and_wait();
  }
  return outputs;
}

void Executor::enqueue(const NamedArrays& inputs, std::span<const Array> outputs, void* cuda_stream) {
  ShapedProgram& shaped = select(inputs);
  check_input_memory(*program_, inputs_);
  check_outputs(*program_, shaped.output_shapes(), outputs);
  const bool uses_host =
      has_input_in(Memory::kHost) || std::ranges::count(outputs, Memory::kHost, &Array::memory) > 0;
  on_callers_stream(*stream_, cuda_stream, [&] {
    execute(shaped, outputs);
    if (uses_host) stream_->synchronize();
  });
}

ShapedProgram& Executor::select(const NamedArrays& inputs) {
  order_inputs(program_->plan(), inputs, inputs_);
  const auto seen = std::ranges::find_if(shapes_, [&](const ShapedProgram& shaped) {
    return std::ranges::equal(inputs_, shaped.input_shapes(), {}, &Array::shape);
  });
  if (seen != shapes_.end()) {
    shapes_.splice(shapes_.begin(), shapes_, seen);
    return shapes_.front();
  }
  std::vector<ir::Extents> shapes;
  for (const Array* input : inputs_) shapes.push_back(input->shape);
  shapes_.emplace_front(*program_, std::move(shapes));
  if (shapes_.size() > kRememberedShapes) {
    stream_->synchronize();  // Its recording may still be running.
    shapes_.pop_back();
  }
  return shapes_.front();
}

void Executor::execute(ShapedProgram& shaped, std::span<const Array> outputs) {
  frame_.arena = reserve(arena_, shaped.arena_bytes());
  for (size_t i = 0; i < outputs.size(); ++i) {
    // A step may write an output while another has yet to read an input.
    const auto is_shared = [&](const Array* input) { return overlap(*input, outputs[i]); };
    const bool in_place = is_usable_in_place(outputs[i]) && std::ranges::none_of(inputs_, is_shared);
    frame_.outputs[i] = in_place ? start_of(outputs[i]) : reserve(output_staging_[i], outputs[i].bytes());
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Array& input = *inputs_[i];
    const bool in_place = is_usable_in_place(input);
    frame_.inputs[i] = in_place ? start_of(input) : reserve(input_staging_[i], input.bytes());
    if (in_place || input.bytes() == 0) continue;
    if (input.memory == Memory::kHost) {
      stream_->upload(frame_.inputs[i], std::span(start_of(input), input.bytes()));
    } else {
      stream_->copy(frame_.inputs[i], start_of(input), input.bytes());
    }
  }

  shaped.replay(*stream_, frame_);
  if (shaped.checks_indices()) program_->check_fault(*stream_, frame_.fault);

  for (size_t i = 0; i < outputs.size(); ++i) {
    const Array& output = outputs[i];
    if (frame_.outputs[i] == output.data || output.bytes() == 0) continue;
    if (output.memory == Memory::kHost) {
      stream_->download(std::span(start_of(output), output.bytes()), frame_.outputs[i]);
    } else {
      stream_->copy(start_of(output), frame_.outputs[i], output.bytes());
    }
  }
}

// Never null, even for no bytes: a step with an empty operand still gets an address for it.
Address Executor::reserve(Scratch& scratch, int64_t bytes) {
  if (scratch.buffer != nullptr && bytes <= scratch.capacity) return scratch.buffer.get();
  // The old block goes first, so that the two never count together. Earlier runs may still be using it.
  if (scratch.buffer != nullptr) stream_->synchronize();
  scratch.buffer.reset();
  scratch.capacity = std::max(bytes, kBufferAlignment);
  scratch.buffer = program_->device().allocate(scratch.capacity);
  ++allocations_;
  return scratch.buffer.get();
}

bool Executor::is_usable_in_place(const Array& array) const {
  return array.memory == device_memory_ && array.data != nullptr &&
         reinterpret_cast<uintptr_t>(array.data) % ir::kRowAlignment == 0;
}

bool Executor::has_input_in(Memory memory) const {
  return std::ranges::count(inputs_, memory, &Array::memory) > 0;
}

}  // namespace tenon::runtime
