#pragma once

#include <vector>

#include "backends/cuda/recipe.h"
#include "builder/precision.h"
#include "lowering/lowering.h"
#include "support/net.h"

namespace tenon::test {

inline constexpr backends::cuda::Card kTuring{75, 40, 64 << 10};
inline constexpr backends::cuda::Card kAmpere{86, 82, 99 << 10};
inline constexpr backends::cuda::Card kHopper{90, 132, 227 << 10};

// The recipes for the last step of a net.
inline std::vector<backends::cuda::Recipe> recipes_for(Net net, Precision precision,
                                                       const backends::cuda::Card& card) {
  builder::choose_precision(net.graph, precision, std::vector<bool>(net.graph.layers.size()));
  const ir::Bindings& typical = net.runs().front();
  const ir::Task task = lowering::lower(net.graph, typical).jobs.back().task;
  return backends::cuda::all_recipes({std::make_shared<ir::Task>(task), card, typical});
}

// A convolution with a bias, a residual and a ReLU.
inline Net residual_conv(const ir::Shape& shape, int64_t channels, const Sliding& sliding,
                         int64_t groups = 1) {
  Net net;
  const ir::Value sums = net.bias(net.conv(net.input(shape), channels, sliding, groups));
  net.output(net.relu(net.add(sums, net.input(net.shape(sums)))));
  return net;
}

}  // namespace tenon::test
