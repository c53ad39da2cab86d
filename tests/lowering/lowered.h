#pragma once

#include <gtest/gtest.h>

#include "lowering/lowering.h"
#include "support/net.h"

namespace tenon::lowering {

using Strings = std::vector<std::string>;

class LoweringTest : public testing::Test {
 protected:
  Lowered lowered(Fusing fusing = Fusing::kAll) const { return lower(net.graph, net.runs().back(), fusing); }

  // For each job, the ops that it computes, such as "conv add max"; "copy" if it only moves a stored value.
  Strings jobs(Fusing fusing = Fusing::kAll) const {
    Strings texts;
    for (const Job& job : lowered(fusing).jobs) {
      std::string text;
      for (const int layer : job.sources) {
        const std::string& op = net.graph.layers[layer].op;
        if (op != "constant") text += (text.empty() ? "" : " ") + op;
      }
      const bool copies = job.operands.size() == 2 && job.operands[0].value == job.operands[1].value;
      texts.push_back(copies ? "copy" : text);
    }
    return texts;
  }

  // Channels-last already, so that a heavy op reads it in place.
  ir::Value image(int64_t channels) { return net.transpose(net.input({2, 6, 6, channels}), {0, 3, 1, 2}); }

  test::Net net;
};

}  // namespace tenon::lowering
