#include "reference/formulas.h"

#include <gtest/gtest.h>

#include <limits>

#include "reference/interpreter.h"

namespace tenon::reference {
namespace {

using ir::Dim;
using ir::ScalarOp;
using ir::Sizes;

const Dim kH = Dim::symbol(0);
const Dim kW = Dim::symbol(1);

ir::TensorType result_type(const ir::Op& op, const std::vector<Sizes>& operands, DType dtype) {
  std::vector<ir::TensorType> types;
  for (const Sizes& operand : operands) types.push_back({dtype, ir::to_shape(operand.shape)});
  return ir::infer_types(op, types).front();
}

std::optional<Sizes> formulas_of(const ir::Op& op, const std::vector<Sizes>& operands,
                                 DType dtype = DType::kInt64) {
  return evaluate_formulas(op, operands, result_type(op, operands, dtype));
}

void expect_agreement(const ir::Op& op, const std::vector<Sizes>& operands) {
  const std::optional<Sizes> formulas = formulas_of(op, operands);
  ASSERT_TRUE(formulas.has_value()) << ir::op_name(op);
  ThreadPool pool(1);
  for (int64_t h = 0; h < 9; ++h) {
    for (int64_t w = 0; w < 9; ++w) {
      std::vector<ir::Tensor> tensors;
      for (const Sizes& operand : operands) tensors.push_back(evaluate(operand, {}, {h, w}, pool).front());
      ASSERT_EQ(evaluate(*formulas, {}, {h, w}, pool).front(),
                evaluate(op, tensors, {}, pool).front().cast(DType::kInt64))
          << ir::op_name(op) << " at " << h << ", " << w;
    }
  }
}

TEST(Formulas, ArithmeticAgreesWithTheInterpreterForEitherSign) {
  const Sizes left{{4, 1}, {kH, kH - kW, 3 - 2 * kH, kH * kW}};
  const Sizes right{{1, 3}, {3, kW + 1, 2 * kH + 2}};
  for (const ScalarOp op :
       {ScalarOp::kAdd, ScalarOp::kSub, ScalarOp::kMul, ScalarOp::kDiv, ScalarOp::kRem, ScalarOp::kMin,
        ScalarOp::kMax, ScalarOp::kEqual, ScalarOp::kLess, ScalarOp::kLessOrEqual}) {
    SCOPED_TRACE(name_of(op));
    expect_agreement(ir::Elementwise{op}, {left, right});
  }
  expect_agreement(ir::Elementwise{ScalarOp::kAbs}, {left});
  expect_agreement(ir::Reduce{ir::ReduceKind::kProduct, {0}}, {left});
  expect_agreement(ir::Reduce{ir::ReduceKind::kSum, {0, 1}}, {right});
}

TEST(Formulas, MovementAgreesWithTheInterpreter) {
  const Sizes x{{2, 2}, {kH, 3, kW, kH + kW}};
  expect_agreement(ir::Transpose{{1, 0}}, {x});
  expect_agreement(ir::Slice{{1, 1}, {-1, 1}, {2, 1}}, {x});
  expect_agreement(ir::Concat{1}, {x, {{2, 1}, {7, 2 * kH}}});
  expect_agreement(ir::Gather{1}, {x, {{3}, {-1, 0, 1}}});
}

TEST(Formulas, ASizeIsNeverMinusOne) {
  EXPECT_EQ(formulas_of(ir::Elementwise{ScalarOp::kEqual}, {{{2}, {kH, -1}}, {{1}, {-1}}}).value().values,
            ir::Shape({0, 1}));
}

TEST(Formulas, DeclineWhatTheyCannotExpress) {
  const Sizes h{{1}, {kH}};
  EXPECT_FALSE(formulas_of(ir::Elementwise{ScalarOp::kDiv}, {h, {{1}, {2}}}, DType::kFp32));
  EXPECT_FALSE(formulas_of(ir::Elementwise{ScalarOp::kDiv}, {h, {{1}, {kW - 1}}}));
  EXPECT_FALSE(formulas_of(ir::Elementwise{ScalarOp::kAdd},
                           {{{1}, {kH + 1}}, {{1}, {std::numeric_limits<int64_t>::max()}}}));
  EXPECT_FALSE(formulas_of(ir::Cast{DType::kUint8}, {h}));
  EXPECT_FALSE(formulas_of(ir::Gather{0}, {h, h}));
  EXPECT_FALSE(to_formulas(ir::Tensor::from<float>(DType::kFp32, {1}, {0.5})));
}

}  // namespace
}  // namespace tenon::reference
