#include "passes/specialize.h"

#include <gmock/gmock.h>

#include "reference/interpreter.h"
#include "support/failures.h"
#include "support/net.h"

namespace tenon::test {
namespace {

using ir::Dim;

class Specialize : public testing::Test, public Net {
 protected:
  Specialize() {
    const Dim n = size("n", {2});
    const Dim h = size("h", {6});
    const ir::Value x = input({n, 3, h});
    softmax(x, 0);
    output(reshape(conv(x, 4, same(3, 2)), {n, 2 * h}));
    graph.require({ir::Guard::Relation::kEqual, mod(h, 2), 0, "it needs an even height"});
    graph.layers.back().shape = {n, 2 * h};
    graph.layers.back().multiply_adds = n * h;
  }

  ir::Graph fixed(std::optional<int64_t> n, std::optional<int64_t> h) const {
    return passes::specialize(graph, std::vector{n, h});
  }
};

TEST_F(Specialize, RenumbersTheSymbolsThatAreLeft) {
  const ir::Graph result = fixed(2, std::nullopt);
  ir::verify(result);
  EXPECT_THAT(result.symbols, testing::ElementsAre("h"));
  EXPECT_EQ(result.layers.back().shape, ir::Shape({2, 2 * Dim::symbol(0)}));
  EXPECT_EQ(result.layers.back().multiply_adds, 2 * Dim::symbol(0));
  EXPECT_EQ(result.guards().at(0).left, mod(Dim::symbol(0), 2));
  EXPECT_EQ(result.nodes().size(), graph.nodes().size() - 1);

  ThreadPool pool(1);
  const std::vector<ir::Tensor> inputs = sample_inputs({2, 6});
  EXPECT_EQ(reference::run(result, inputs, {6}, pool), reference::run(graph, inputs, {2, 6}, pool));
}

TEST_F(Specialize, DropsGuardsThatHoldAndReportsOneThatFails) {
  EXPECT_TRUE(fixed(std::nullopt, 8).guards().empty());
  EXPECT_TRUE(is_refused([&] { fixed(1, 7); }, {"it needs an even height"}));
}

}  // namespace
}  // namespace tenon::test
