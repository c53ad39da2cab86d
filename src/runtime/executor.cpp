#include "runtime/executor.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"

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
  if (program_->device().info().shares_host_memory)
    shared_results_.emplace(program_->device(), 2 * output_staging_.size(),
                            &backends::Device::allocate_shared);
  if (program_->plan().needs_host()) walker_.emplace(*program_, *stream_);
}

Executor::~Executor() {
  try {
    stream_->synchronize();  // Queued work still uses the arena.
    check_replays();
  } catch (const Error& error) {
    // Otherwise the device has failed, and runs nothing more.
    if (error.kind() == ErrorKind::kBadInput) Log().warn("{}", error.what());
  }
}

void Executor::check_replays() {
  if (!has_captured_lookups_) return;
  with_context("in an earlier replay of a captured run",
               [&] { program_->check_fault(*stream_, frame_.fault); });
}

std::vector<Array> Executor::run(const NamedArrays& inputs, void* cuda_stream) {
  order_inputs(program_->plan(), inputs, inputs_);
  const Memory memory = has_input_in(Memory::kCuda) ? Memory::kCuda : Memory::kHost;
  const std::vector<PlanPort>& ports = program_->plan().outputs;
  std::vector<Array> outputs;
  outputs.reserve(ports.size());
  const auto run_and_wait = [&] {
    if (stream_->is_captured())
      throw bad_input("a run waits for its results, and so cannot be captured; use enqueue");
    if (walker_) {
      for (Held& result : walk())
        deliver(outputs.emplace_back(new_result(result.dtype, result.shape, memory)),
                walker_->address_of(result));
    } else {
      ShapedProgram& shaped = select();
      check_input_memory(*program_, inputs_);
      for (const ir::Extents& shape : shaped.output_shapes())
        outputs.push_back(new_result(ports[outputs.size()].type.dtype, shape, memory));
      execute(shaped, outputs);
    }
    stream_->synchronize();
  };
  if ((memory == Memory::kCuda || cuda_stream != nullptr) && device_memory_ == Memory::kCuda) {
    on_callers_stream(*stream_, cuda_stream, run_and_wait);
  } else {
    run_and_wait();
  }
  return outputs;
}

void Executor::enqueue(const NamedArrays& inputs, std::span<const Array> outputs, void* cuda_stream) {
  if (walker_) {
    check_outputs(*program_, output_shapes(inputs), outputs);
    return on_callers_stream(*stream_, cuda_stream, [&] {
      std::vector<Held> results = walk();
      // A result may be an input itself, whose memory the caller may also have given for an output.
      for (Held& result : results) walker_->detach(result);
      for (size_t i = 0; i < outputs.size(); ++i) deliver(outputs[i], walker_->address_of(results[i]));
      stream_->synchronize();
    });
  }
  order_inputs(program_->plan(), inputs, inputs_);
  ShapedProgram& shaped = select();
  check_input_memory(*program_, inputs_);
  check_outputs(*program_, shaped.output_shapes(), outputs);
  const bool uses_host =
      has_input_in(Memory::kHost) || std::ranges::count(outputs, Memory::kHost, &Array::memory) > 0;
  on_callers_stream(*stream_, cuda_stream, [&] {
    execute(shaped, outputs);
    if (uses_host) stream_->synchronize();
  });
}

std::vector<ir::Extents> Executor::output_shapes(const NamedArrays& inputs) {
  const Plan& plan = program_->plan();
  order_inputs(plan, inputs, inputs_);
  if (!walker_) return select().output_shapes();
  const ir::Bindings bindings = bind_inputs();
  std::vector<ir::Extents> shapes;
  for (const PlanPort& port : plan.outputs) {
    if (std::ranges::any_of(port.type.shape,
                            [&](const ir::Dim& size) { return plan.depends_on_data(size); })) {
      throw bad_input("output '{}': its shape depends on the inputs' values, so only run can give it",
                      port.name);
    }
    shapes.push_back(ir::evaluate(port.type.shape, bindings));
  }
  return shapes;
}

ir::Bindings Executor::bind_inputs() const {
  std::vector<ir::Extents> shapes;
  for (const Array* input : inputs_) shapes.push_back(input->shape);
  return bind_shapes(program_->plan(), shapes);
}

Array Executor::new_result(DType dtype, ir::Extents shape, Memory memory) {
  Array result{dtype, std::move(shape), nullptr, memory};
  if (memory == device_memory_) {
    result.owner = results_.take(result.bytes());
  } else {
    result.owner = shared_results_ ? shared_results_->take(result.bytes()) : allocate_zeroed(result.bytes());
  }
  result.data = result.owner.get();
  return result;
}

std::vector<Held> Executor::walk() {
  const ir::Bindings bindings = bind_inputs();
  check_input_memory(*program_, inputs_);
  std::vector<Held> tensors;
  for (const Array* input : inputs_) {
    Held& tensor = tensors.emplace_back(Held{input->type, input->shape});
    const backends::Buffer borrowed(backends::Buffer(), start_of(*input));
    if (input->memory != device_memory_) {
      tensor.host.emplace(tensor.dtype, tensor.shape, Bytes(borrowed, input->bytes()));
    } else {
      tensor.memory = borrowed;
      if (!is_usable_in_place(*input)) walker_->detach(tensor);
    }
  }
  return walker_->run(std::move(tensors), bindings);
}

void Executor::deliver(const Array& output, Address from) {
  if (from == output.data || output.bytes() == 0) return;
  if (output.memory == Memory::kHost) {
    stream_->download(std::span(start_of(output), output.bytes()), from);
  } else {
    stream_->copy(start_of(output), from, output.bytes());
  }
}

ShapedProgram& Executor::select() {
  const auto seen = std::ranges::find_if(shapes_, [&](const ShapedProgram& shaped) {
    return std::ranges::equal(inputs_, shaped.input_shapes(), {}, &Array::shape);
  });
  if (seen != shapes_.end()) {
    shapes_.splice(shapes_.begin(), shapes_, seen);
    return shapes_.front();
  }
  shapes_.emplace_front(*program_, bind_inputs());
  if (shapes_.size() > kRememberedShapes + captured_shapes_.size()) {
    stream_->synchronize();  // Its recording may still be running.
    auto oldest = std::prev(shapes_.end());
    while (captured_shapes_.contains(&*oldest)) --oldest;
    shapes_.erase(oldest);
  }
  return shapes_.front();
}

void Executor::execute(ShapedProgram& shaped, std::span<const Array> outputs) {
  if (!stream_->is_captured()) check_replays();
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
  if (stream_->is_captured()) {
    captured_shapes_.insert(&shaped);
    has_captured_lookups_ |= shaped.checks_indices();
  } else if (shaped.has_fault(*stream_)) {
    program_->check_fault(*stream_, frame_.fault);
  }

  for (size_t i = 0; i < outputs.size(); ++i) deliver(outputs[i], frame_.outputs[i]);
}

// Never null, even for no bytes: a step with an empty operand still gets an address for it.
Address Executor::reserve(Scratch& scratch, int64_t bytes) {
  if (scratch.buffer == nullptr || bytes > scratch.capacity) {
    // The old block goes first, so that the two never count together. Earlier runs may still be using it.
    if (scratch.buffer != nullptr) stream_->synchronize();
    if (scratch.is_captured) outgrown_.push_back(scratch.buffer);
    scratch = {.capacity = std::max(bytes, kBufferAlignment)};
    scratch.buffer = results_.allocate(scratch.capacity);
    ++allocations_;
  }
  scratch.is_captured |= stream_->is_captured();
  return scratch.buffer.get();
}

bool Executor::is_usable_in_place(const Array& array) const {
  if (array.data == nullptr || reinterpret_cast<uintptr_t>(array.data) % ir::kRowAlignment != 0) return false;
  if (array.memory == device_memory_) return true;
  // A caller may have locked only the start of an array.
  return shared_results_ && array.bytes() > 0 && program_->device().reaches(array.data) &&
         program_->device().reaches(start_of(array) + array.bytes() - 1);
}

bool Executor::has_input_in(Memory memory) const {
  return std::ranges::count(inputs_, memory, &Array::memory) > 0;
}

}  // namespace tenon::runtime
