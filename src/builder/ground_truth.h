#pragma once

#include <string>
#include <vector>

#include "builder/interface.h"
#include "builder/site.h"

namespace tenon::builder {

// The time that the interpreter may take for one part of a verification. It is counted in estimates, so that
// what is checked does not depend on how busy the machine is.
inline constexpr double kInterpreterSeconds = 2;

// An estimate. Threads share the multiply-adds, but reading and writing elements is mostly serial.
double interpreter_seconds(int64_t multiply_adds, int64_t elements, const Site& site);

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
