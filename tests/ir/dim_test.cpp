#include "ir/dim.h"

#include <gtest/gtest.h>

#include <random>

#include "base/archive.h"
#include "ir/shape.h"
#include "tenon/error.h"

namespace tenon::ir {
namespace {

const Dim h = Dim::symbol(0);
const Dim w = Dim::symbol(1);

TEST(Dim, EqualPolynomialsHaveOneForm) {
  EXPECT_EQ((h + w) * (h - w), h * h - w * w);
  EXPECT_EQ(h + 1 - h, 1);
  EXPECT_EQ(min(h, w), min(w, h));
}

TEST(Dim, AChainOfStridesIsOneDivision) {
  const auto halve = [](const Dim& size) { return floor_div(size - 1, 2) + 1; };
  EXPECT_EQ(halve(halve(halve(h))), ceil_div(h, 8));
}

TEST(Dim, DividesPolynomialsExactly) {
  EXPECT_EQ(floor_div(h * w * 12, h * 4), w * 3);
  EXPECT_EQ(floor_div((h - 2) * (w + 1), h - 2), w + 1);
}

TEST(Dim, UsesTheRangeOfVariables) {
  const Dim row = Dim::variable(0, h);
  const Dim column = Dim::variable(1, w);
  const Dim lane = Dim::variable(2, 8);
  EXPECT_EQ(floor_div(row * w + column, w), row);
  EXPECT_EQ(floor_div(row * 8 + lane, 16), floor_div(row, 2));
  EXPECT_EQ(min(lane, 7), lane);
  EXPECT_EQ((row * w + column).stride_of(0), w);
  EXPECT_EQ(floor_div(row, 2).stride_of(0), std::nullopt);
}

TEST(Dim, UnflatteningCancelsOnDenseData) {
  const Shape shape{h, 1, 3, w, 5};
  const Dim position = Dim::variable(0, product(shape));
  EXPECT_EQ(dot(unflatten(position, shape), dense_strides(shape)), position);
}

TEST(Dim, OverflowIsAnError) { EXPECT_THROW(Dim(int64_t{1} << 40) * (int64_t{1} << 40), Error); }

TEST(Dim, PrintsWithNames) {
  const std::vector<std::string> names{"height", "width"};
  EXPECT_EQ((floor_div(h, 2) * 3 - w - 1).to_string(names), "3*div(height, 2) - width - 1");
}

// A formula, with its value at one point worked out in plain integers.
struct Sample {
  Dim formula;
  int64_t value;
};

class RandomFormulas {
 public:
  explicit RandomFormulas(int seed) : random_(seed), symbols{pick(1, 9), pick(1, 9)} {
    variables = {pick(0, symbols[0] - 1), pick(0, 7)};
  }

  Sample next(int depth) {
    if (depth == 0) return leaf();
    const Sample a = next(depth - 1);
    const Sample b = next(static_cast<int>(pick(0, depth - 1)));
    const Sample d = divisor();
    switch (pick(0, 6)) {
      case 0: return {a.formula + b.formula, a.value + b.value};
      case 1: return {a.formula - b.formula, a.value - b.value};
      case 2: return {a.formula * d.formula + b.formula, a.value * d.value + b.value};
      case 3: return {floor_div(a.formula, d.formula), floor_div(a.value, d.value)};
      case 4: return {mod(a.formula, d.formula), a.value - floor_div(a.value, d.value) * d.value};
      case 5: return {min(a.formula, b.formula), std::min(a.value, b.value)};
      default: return {max(a.formula, b.formula), std::max(a.value, b.value)};
    }
  }

 private:
  int64_t pick(int64_t low, int64_t high) { return std::uniform_int_distribution(low, high)(random_); }

  Sample leaf() {
    const int64_t constant = pick(-9, 9);
    const std::vector<Sample> leaves{{constant, constant},
                                     {h, symbols[0]},
                                     {w, symbols[1]},
                                     {Dim::variable(0, h), variables[0]},
                                     {Dim::variable(1, 8), variables[1]}};
    return leaves[pick(0, 4)];
  }

  Sample divisor() {
    const int64_t constant = pick(1, 16);
    const std::vector<Sample> divisors{
        {constant, constant}, {8, 8}, {h, symbols[0]}, {w * 2 + 1, symbols[1] * 2 + 1}};
    return divisors[pick(0, 3)];
  }

  std::mt19937 random_;

 public:
  Bindings symbols, variables;
};

TEST(Dim, PaddingToAMultipleAndCroppingBackCancel) {
  const Dim padding = mod(7 - mod(h, 7), 7);
  EXPECT_TRUE(known_nonnegative(padding));
  EXPECT_TRUE(known_below(padding, 7));
  EXPECT_FALSE(known_below(padding, 6));
  EXPECT_EQ(min(h + padding, h), h);
}

TEST(Dim, AProofThatWouldNotEndIsGivenUp) {
  Dim sum = -1;
  for (int symbol = 0; symbol < 120; symbol += 2) sum += max(Dim::symbol(symbol), Dim::symbol(symbol + 1));
  EXPECT_FALSE(known_nonnegative(sum));
}

TEST(Dim, SimplifyingNeverChangesAValue) {
  for (int seed = 0; seed < 20000; ++seed) {
    RandomFormulas formulas(seed);
    const auto [formula, value] = formulas.next(1 + seed % 5);
    ASSERT_EQ(formula.evaluate(formulas.symbols, formulas.variables), value) << "seed " << seed;
    ASSERT_TRUE(value >= 0 || !known_nonnegative(formula)) << "seed " << seed;
    ASSERT_EQ(formula.with_symbols(to_shape(formulas.symbols)).evaluate({}, formulas.variables), value);
    ASSERT_EQ(from_archive<Dim>(to_archive(formula)), formula);
  }
}

}  // namespace
}  // namespace tenon::ir
