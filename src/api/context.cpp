#include "api/boundary.h"
#include "api/state.h"
#include "runtime/executor.h"

namespace tenon {

struct Context::State {
  explicit State(const Engine& engine) : executor(engine.state().program) {}

  runtime::Executor executor;
};

Context::Context(const Engine& engine)
    : state_(api::guarded([&] { return std::make_unique<State>(engine); })) {}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

std::vector<Array> Context::run(const Inputs& inputs) {
  return api::guarded([&] { return state_->executor.run(inputs); });
}

std::vector<std::vector<int64_t>> Context::output_shapes(const Inputs& inputs) {
  return api::guarded([&] { return state_->executor.output_shapes(inputs); });
}

void Context::enqueue(const Inputs& inputs, const std::vector<Array>& outputs, void* cuda_stream) {
  api::guarded([&] { state_->executor.enqueue(inputs, outputs, cuda_stream); });
}

int64_t Context::allocations() const { return state_->executor.allocations(); }

}  // namespace tenon
