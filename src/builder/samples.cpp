#include "builder/samples.h"

#include <algorithm>
#include <random>
#include <set>

namespace tenon::builder {
namespace {

// The inputs from which data can flow to a step that looks up indices.
std::set<int> inputs_that_may_index(const runtime::Plan& plan) {
  using Space = runtime::Location::Space;
  std::set<std::pair<Space, int>> needed;
  std::set<int> inputs;
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    const runtime::Location& written = step->operands.back();
    if (!step->checks_indices && !needed.contains({written.space, written.buffer})) continue;
    for (const runtime::Location& read : std::span(step->operands).first(step->operands.size() - 1)) {
      needed.emplace(read.space, read.buffer);
      if (read.space == Space::kInput) inputs.insert(read.buffer);
    }
  }
  return inputs;
}

}  // namespace

ir::Tensor random_tensor(DType dtype, const ir::Extents& shape, uint32_t seed, float low, float high) {
  // The standard fixes this engine's numbers, but not those of its distributions.
  std::mt19937 engine(seed);
  std::vector<float> values(ir::product(shape));
  for (float& value : values) {
    const float unit = static_cast<float>(engine() >> 8) * 0x1p-24F;
    value = is_float(dtype) ? low + unit * (high - low) : std::round(unit);
  }
  return ir::Tensor::from(dtype, shape, values);
}

std::vector<ir::Tensor> sample_inputs(const runtime::Plan& plan, const ir::Bindings& bindings) {
  const std::set<int> indexing = inputs_that_may_index(plan);
  std::vector<ir::Tensor> samples;
  for (const runtime::PlanPort& input : plan.inputs) {
    const int position = static_cast<int>(samples.size());
    const ir::Extents shape = ir::evaluate(input.type.shape, bindings);
    samples.push_back(
        is_integer(input.type.dtype) && indexing.contains(position)
            ? ir::Tensor::from(input.type.dtype, shape, std::vector<int64_t>(ir::product(shape)))
            : random_tensor(input.type.dtype, shape, position + 1, 0, 1));
  }
  return samples;
}

}  // namespace tenon::builder
