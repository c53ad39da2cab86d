#include "ir/region.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "ir/task.h"

namespace tenon::ir {
namespace {

using scalar::Load;

// Copies a strided array to a dense one.
Region copy_region(const Shape& loops, const Shape& strides) {
  Region region{loops};
  region.append(DType::kFp32, Load{0, dot(region.loop_index(), strides)});
  region.store_offset = dot(region.loop_index(), dense_strides(loops));
  return region;
}

// For each point of the loops and the row, in order: the offset of the first load, or -1 if it reads nothing,
// and then that of the store.
Extents trace(const Region& region) {
  Shape all = region.loops;
  all.insert(all.end(), region.row.begin(), region.row.end());
  const Load& load = *region.body[0].as<Load>();
  Extents offsets;
  for (int64_t position = 0; position < product(all).constant(); ++position) {
    const Extents point = evaluate(unflatten(position, all));
    const bool reads = std::ranges::all_of(load.when, [&](const InRange& part) {
      const int64_t index = part.index.evaluate({}, point);
      return index >= 0 && index < part.limit.evaluate({}, point);
    });
    offsets.push_back(reads ? load.offset.evaluate({}, point) : -1);
    offsets.push_back(region.store_offset.evaluate({}, point));
  }
  return offsets;
}

// out[i] = the sum over j of table[indices[i], j].
Region sum_of_looked_up_rows() {
  Region region{{5}, {4}};
  const Dim i = region.loop_index()[0], j = region.row_index()[0];
  region.append(DType::kInt64, scalar::Lookup{region.append(DType::kInt64, Load{1, i}), 2, 9});
  const int element = region.append(DType::kFp32, Load{0, Dim::variable(2, 9) * 4 + j});
  region.append(DType::kFp32, scalar::Accumulate{ScalarOp::kAdd, element});
  region.store_offset = i;
  return region;
}

TEST(Region, DenseLoopsCoalesceIntoOne) {
  const Shape loops{Dim::symbol(0), 1, 3, Dim::symbol(1)};
  EXPECT_TRUE(coalesced(copy_region(loops, dense_strides(loops))).loops == Shape{product(loops)});
}

TEST(Region, ARowPitchKeepsItsLoopApart) {
  EXPECT_TRUE(coalesced(copy_region({2, 3, 5}, {24, 8, 1})).loops == (Shape{6, 5}));
}

TEST(Region, CoalescingKeepsEveryAccess) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    Shape loops(1 + random() % 4), strides(loops.size());
    int64_t stride = 1;
    for (size_t axis = loops.size(); axis-- > 0;) {
      loops[axis] = static_cast<int64_t>(1 + random() % 3);
      strides[axis] = random() % 5 == 0 ? 0 : stride;
      stride *= loops[axis].constant() + (random() % 4 == 0 ? 1 : 0);
    }
    Region region = copy_region(loops, strides);
    const size_t cropped = random() % (2 * loops.size());
    if (cropped < loops.size()) {
      std::get<Load>(region.body[0].action).when = narrowed({}, region.loop_index()[cropped] - 1, 9);
    }
    ASSERT_EQ(trace(coalesced(region)), trace(region)) << print(region);
  }
}

TEST(Region, ConditionsLeaveOutWhatIsKnown) {
  const Dim i = Dim::variable(0, 4);
  EXPECT_TRUE(narrowed({}, i + 1, 5).empty());
  EXPECT_EQ(narrowed(narrowed({}, i + 1, 4), i + 1, 4).size(), 1);
}

TEST(Region, ALoadDependsOnTheLookupOfItsVariable) {
  const Region region = sum_of_looked_up_rows();
  EXPECT_EQ(find_dependencies(region), (std::vector<std::vector<int>>{{}, {0}, {1}, {2}}));
  EXPECT_EQ(find_varying(region, 0), (std::vector{true, true, true, true}));
  EXPECT_EQ(find_varying(region, 1), (std::vector{false, false, true, false}));
}

TEST(Region, ReindexingRenumbersLookups) {
  const Region split = reindexed(sum_of_looked_up_rows(), {5}, {2, 2},
                                 {Dim::variable(0, 5), Dim::variable(1, 2) * 2 + Dim::variable(2, 2)});
  EXPECT_EQ(split.body[1].as<scalar::Lookup>()->variable, 3);
  EXPECT_EQ(split.body[2].as<Load>()->offset.evaluate({}, Extents{0, 1, 1, 7}), 31);
}

TEST(Task, APaddedPoolIsSpelledOutAsALoopNest) {
  Task task{.anchor = Pool{PoolKind::kMax, {{2}, {2}, {1}, {1}, {0}, {2}}},
            .region = {{2, 1}},
            .operands = {{DType::kFp32, {1, 1, 3}, {12, 1, 4}}, {DType::kFp32, {1, 1, 2}, {2, 1, 1}}}};
  task.region.append(DType::kFp32, scalar::AnchorResult{});
  task.region.store_offset = task.region.loop_index()[0];
  EXPECT_EQ(trace(as_loop_nest(task)), (Extents{-1, 0, 0, 0, 4, 1, 8, 1}));
}

TEST(View, SpansFromItsFirstElementToItsLast) {
  const View view{DType::kFp16, {Dim::symbol(0), 3}, {8, 1}};
  EXPECT_EQ(view.span_bytes({2}), 22);
  EXPECT_EQ(view.span_bytes({0}), 0);
}

}  // namespace
}  // namespace tenon::ir
