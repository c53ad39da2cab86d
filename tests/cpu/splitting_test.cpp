#include "backends/cpu/splitting.h"

#include <gtest/gtest.h>

#include "lowering/lowering.h"
#include "support/net.h"

namespace tenon::backends::cpu {
namespace {

std::vector<ir::Region> pieces_of(const test::Net& net) {
  return split_at_seams(lowering::lower(net.graph, {}).jobs.at(0).task.region);
}

TEST(Splitting, EachPieceOfAConcatReadsOneSourceWithNoMask) {
  test::Net net;
  net.output(net.concat({net.input({100, 4}), net.input({100, 1}), net.input({100, 80})}, 1));
  std::vector<ir::Shape> loops;
  for (const ir::Region& piece : pieces_of(net)) {
    loops.push_back(piece.loops);
    int loads = 0;
    for (const ir::Instruction& instruction : piece.body) {
      const auto* load = instruction.as<ir::scalar::Load>();
      if (load == nullptr) continue;
      EXPECT_TRUE(load->when.empty());
      ++loads;
    }
    EXPECT_EQ(loads, 1);
  }
  EXPECT_EQ(loops, (std::vector<ir::Shape>{{100, 4}, {100, 1}, {100, 80}}));
}

TEST(Splitting, ASmallRegionStaysWhole) {
  test::Net net;
  net.output(net.pad(net.input({5, 5}), {1, 1}, {1, 1}));
  EXPECT_EQ(pieces_of(net).size(), 1);
}

}  // namespace
}  // namespace tenon::backends::cpu
