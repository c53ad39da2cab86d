#pragma once

#include <string>
#include <vector>

#include "builder/interface.h"
#include "builder/site.h"

namespace tenon::builder {

// The interpreter's work, in multiply-adds, that one part of a verification may take: a second or two.
int64_t interpreter_budget(const Site& site);

// What an op costs the interpreter for each element that it writes, in the same unit.
inline constexpr int64_t kWorkPerElement = 16;

// What the model gives before any pass has touched it, in its own precision.
struct GroundTruth {
  std::vector<ir::Tensor> outputs;
  std::string source;  // What computed them.
};

// By the interpreter. On a GPU, a model past the budget runs in the plain tier instead, a kernel for each
// node.
GroundTruth compute_ground_truth(const Configured& model, std::span<const ir::Tensor> inputs,
                                 const ir::Bindings& bindings, const Site& site);

}  // namespace tenon::builder
