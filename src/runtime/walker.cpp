#include "runtime/walker.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "ir/flow.h"

namespace tenon::runtime {
namespace {

// Of each size class. A block that is freed instead would make the device wait.
constexpr size_t kSpareBuffers = 256;

}  // namespace

int64_t Held::bytes() const { return (ir::Dim(ir::product(shape)) * size_of(dtype)).constant(); }

Walker::Walker(const Program& program, backends::Stream& stream, int64_t max_trips)
    : program_(program),
      blocks_(program.plan().script.blocks),
      stream_(stream),
      max_trips_(max_trips),
      pool_(program.device(), kSpareBuffers),
      parts_(program.parts().size()),
      fault_words_(pool_.take(std::ssize(parts_) * int64_t{sizeof(uint32_t)})) {
  for (size_t part = 0; part < parts_.size(); ++part) {
    parts_[part].frame.fault = fault_words_.get() + part * sizeof(uint32_t);
  }
}

Walker::~Walker() {
  try {
    stream_.synchronize();  // Queued work still uses the pool.
  } catch (const Error&) {
    // A device that has failed runs nothing more.
  }
}

std::vector<Held> Walker::run(std::vector<Held> inputs, const ir::Bindings& bindings) {
  bindings_ = bindings;
  trips_ = 0;
  may_have_faulted_ = false;
  const auto checks_indices = [](const Plan& part) {
    return std::ranges::any_of(part.steps, &Step::checks_indices);
  };
  if (std::ranges::any_of(program_.plan().parts, checks_indices))
    stream_.fill(fault_words_.get(), std::byte{0}, std::ssize(parts_) * int64_t{sizeof(uint32_t)});
  Tensors outputs = run(blocks_.back(), std::move(inputs));
  check_faults();
  return outputs;
}

backends::Address Walker::address_of(Held& tensor) {
  if (tensor.memory == nullptr) {
    tensor.memory = pool_.take(tensor.bytes());
    if (tensor.bytes() > 0) stream_.upload(tensor.memory.get(), tensor.host.value().bytes().span());
  }
  return tensor.memory.get();
}

const ir::Tensor& Walker::contents_of(Held& tensor) {
  if (!tensor.host) {
    // What follows a bad index must not decide a size.
    check_faults();
    const size_t size = tensor.bytes();
    const auto block = allocate_zeroed(size);
    if (size > 0) stream_.download({block.get(), size}, tensor.memory.get());
    tensor.host.emplace(tensor.dtype, tensor.shape, Bytes(block, size));
  }
  return *tensor.host;
}

void Walker::detach(Held& tensor) {
  if (tensor.host) address_of(tensor);
  if (tensor.memory.use_count() > 0) return;
  const backends::Buffer borrowed = std::exchange(tensor.memory, pool_.take(tensor.bytes()));
  if (tensor.bytes() > 0) stream_.copy(tensor.memory.get(), borrowed.get(), tensor.bytes());
}

void Walker::check_faults() {
  if (!std::exchange(may_have_faulted_, false)) return;
  std::vector<uint32_t> codes(parts_.size());
  stream_.download(std::as_writable_bytes(std::span(codes)), fault_words_.get());
  for (size_t part = 0; part < codes.size(); ++part) {
    if (codes[part] != 0)
      throw index_fault(program_.plan().parts[part].steps.at(codes[part] - 1), program_.plan().layers);
  }
}

Walker::Tensors Walker::run(const Block& block, Tensors slots) {
  for (size_t i = 0; i < slots.size(); ++i)
    ir::bind_lone_symbols(block.input_types[i].shape, slots[i].shape, bindings_);
  slots.resize(block.slots);
  Tensors inputs;
  for (const Action& action : block.actions) {
    for (const int slot : action.inputs) {
      if (std::holds_alternative<RunPart>(action.work)) address_of(slots[slot]);
      inputs.push_back(slots[slot]);
    }
    try {
      Tensors outputs =
          std::visit([&](const auto& work) { return this->perform(work, inputs); }, action.work);
      for (size_t i = 0; i < outputs.size(); ++i) slots[action.outputs[i]] = std::move(outputs[i]);
    } catch (const Error& error) {
      if (action.sources.empty()) throw;
      throw Error(
          error.kind(),
          fmt::format("node '{}': {}", program_.plan().layers[action.sources.back()].name, error.what()));
    }
    inputs.clear();
    // All work is on one stream, so whatever takes over a buffer follows its last reader.
    for (const int slot : action.released) slots[slot] = {};
  }
  Tensors outputs;
  for (const int slot : block.outputs) outputs.push_back(slots[slot]);
  return outputs;
}

ShapedProgram& Walker::select(int part) {
  PartState& state = parts_[part];
  const auto seen = std::ranges::find_if(state.shapes, [&](const ShapedProgram& shaped) {
    return std::ranges::all_of(program_.plan().parts[part].used_symbols,
                               [&](int symbol) { return shaped.bindings()[symbol] == bindings_[symbol]; });
  });
  if (seen != state.shapes.end()) {
    state.shapes.splice(state.shapes.begin(), state.shapes, seen);
    return state.shapes.front();
  }
  const Program& program = *program_.parts()[part];
  for (const ir::Guard& guard : program.plan().guards) guard.check(bindings_);
  state.shapes.emplace_front(program, bindings_);
  if (state.shapes.size() > kRememberedShapes) {
    stream_.synchronize();  // Its recording may still be running.
    state.shapes.pop_back();
  }
  return state.shapes.front();
}

Walker::Tensors Walker::perform(const RunPart& work, Tensors& inputs) {
  ShapedProgram& shaped = select(work.part);
  Frame& frame = parts_[work.part].frame;
  const backends::Buffer arena = pool_.take(shaped.arena_bytes());
  frame.arena = arena.get();
  frame.inputs.clear();
  frame.outputs.clear();
  for (Held& input : inputs) {
    TENON_ASSERT(input.shape == shaped.input_shapes()[frame.inputs.size()]);
    frame.inputs.push_back(address_of(input));
  }
  Tensors outputs;
  for (const PlanPort& port : program_.plan().parts[work.part].outputs) {
    Held& output = outputs.emplace_back(Held{port.type.dtype, shaped.output_shapes()[outputs.size()]});
    output.memory = pool_.take(output.bytes());
    frame.outputs.push_back(output.memory.get());
  }
  shaped.replay(stream_, frame);
  may_have_faulted_ |= shaped.checks_indices();
  return outputs;
}

Walker::Tensors Walker::perform(const CheckGuards& work, Tensors& /*inputs*/) {
  for (const ir::Guard& guard : work.guards) guard.check(bindings_);
  return {};
}

Walker::Tensors Walker::perform(const Branch& work, Tensors& inputs) {
  const auto middle = inputs.begin() + 1 + std::ssize(blocks_[work.then_block].input_types);
  return scalar(inputs[0]) != 0 ? run(blocks_[work.then_block], {inputs.begin() + 1, middle})
                                : run(blocks_[work.else_block], {middle, inputs.end()});
}

Walker::Tensors Walker::perform(const Repeat& work, Tensors& inputs) {
  const Block& body = blocks_[work.body];
  std::vector<Stack> stacks;
  for (const ir::TensorType& type : std::span(body.output_types).subspan(1 + work.states))
    stacks.push_back({{type.dtype, ir::Extents(type.rank() + 1), pool_.take(0)}});
  const int64_t limit = scalar(inputs[0]);
  Held condition = std::move(inputs[1]);
  inputs.erase(inputs.begin());
  for (int64_t trip = 0; trip < limit && scalar(condition) != 0; ++trip) {
    if (++trips_ > max_trips_) throw bad_input("its loops have not ended after {} trips", max_trips_);
    inputs[0] = Held::on_host(ir::Tensor::from<int64_t>(DType::kInt64, {}, {trip}));
    Tensors outputs = run(body, inputs);
    condition = std::move(outputs[0]);
    std::move(outputs.begin() + 1, outputs.begin() + 1 + work.states, inputs.begin() + 1);
    for (size_t i = 0; i < stacks.size(); ++i) push(stacks[i], outputs[1 + work.states + i]);
  }
  Tensors results(inputs.begin() + 1, inputs.begin() + 1 + work.states);
  for (Stack& stack : stacks) results.push_back(std::move(stack.all));
  return results;
}

void Walker::push(Stack& stack, Held& tensor) {
  ir::Extents& shape = stack.all.shape;
  if (shape[0] > 0 && !std::ranges::equal(std::span(shape).subspan(1), tensor.shape)) {
    throw bad_input("it needs one shape for a scanned value, but found {} and then {}",
                    bracketed(std::span(shape).subspan(1)), bracketed(tensor.shape));
  }
  const int64_t used = stack.all.bytes();
  std::ranges::copy(tensor.shape, shape.begin() + 1);
  ++shape[0];
  if (stack.all.bytes() > stack.capacity) {
    stack.capacity = std::max(2 * stack.all.bytes(), kBufferAlignment);
    backends::Buffer larger = pool_.take(stack.capacity);
    if (used > 0) stream_.copy(larger.get(), stack.all.memory.get(), used);
    stack.all.memory = std::move(larger);
  }
  if (tensor.bytes() > 0) stream_.copy(stack.all.memory.get() + used, address_of(tensor), tensor.bytes());
}

Walker::Tensors Walker::perform(const ir::Constant& work, Tensors& /*inputs*/) {
  Held& constant = constants_.try_emplace(&work, Held::on_host(work.value)).first->second;
  address_of(constant);
  return {constant};
}

Walker::Tensors Walker::perform(const ir::Sizes& work, Tensors& /*inputs*/) {
  return {Held::on_host(ir::Tensor::from(DType::kInt64, work.shape, ir::evaluate(work.values, bindings_)))};
}

Walker::Tensors Walker::perform(const ir::BindSizes& work, Tensors& inputs) {
  ir::bind_sizes(work, contents_of(inputs[0]).to_vector<int64_t>(), bindings_);
  return {};
}

Walker::Tensors Walker::perform(const ir::Result& work, Tensors& inputs) {
  inputs[0].shape = ir::bind_result(work, inputs[0].shape, bindings_);
  return inputs;
}

}  // namespace tenon::runtime
