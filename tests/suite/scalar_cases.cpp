// Every ScalarOp and every cast, in every type, on the values where implementations part.

#include <limits>

#include "suite/suite.h"

namespace tenon::test {
namespace {

using ir::ScalarOp;
using ir::Tensor;
using ir::Value;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

std::vector<DType> all_types() {
  std::vector<DType> types;
  for (int type = 0; type <= static_cast<int>(DType::kBool); ++type)
    types.push_back(static_cast<DType>(type));
  return types;
}

Tensor awkward_values(DType type) {
  if (type == DType::kBool) return Tensor::from(type, {2}, std::vector<int64_t>{0, 1});
  if (is_float(type)) {
    const std::vector<double> values{0,    -0.0, 1,    -1,  0.5,       -0.5,       1.5, 2.5, -2.5,
                                     0.3,  -0.7, 1e-3, 2,   -3,        7.25,       -11, 20,  90,
                                     -110, 1e4,  1e-7, 6e4, kInfinity, -kInfinity, kNan};
    return Tensor::from(type, {std::ssize(values)}, values);
  }
  const auto lowest = static_cast<int64_t>(~uint64_t{0} << (8 * size_of(type) - 1));
  const std::vector<int64_t> values{0,  1,   -1,   2,      -2,         3,       7,
                                    -7, 100, -100, lowest, lowest + 1, ~lowest, ~lowest / 3};
  return Tensor::from(type, {std::ssize(values)}, values);
}

// Binary ops see every pair of values.
void write_all_ops(Case& net, DType type) {
  net.match = Match::kEachElement;
  const Tensor values = awkward_values(type);
  const Value a = net.input_of(values.reshaped({values.size(), 1}));
  const Value b = net.input_of(values.reshaped({1, values.size()}));
  const Value condition = net.input({values.size(), values.size()}, DType::kBool);
  for (int number = 0; number <= static_cast<int>(ScalarOp::kSelect); ++number) {
    const auto op = static_cast<ScalarOp>(number);
    const std::array<std::vector<Value>, 3> operands{{{a}, {a, b}, {condition, a, b}}};
    if (accepts(op, type)) net.output(net.apply(op, operands.at(arity(op) - 1)));
  }
}

// With ties, the edges of FP16, and values past every integer type.
Tensor values_to_cast(DType type) {
  if (!is_float(type)) return awkward_values(type);
  std::vector<double> values = awkward_values(DType::kFp64).to_vector<double>();
  values.insert(values.end(),
                {127.9, 128, -128.9, 255.5, 256,  2049,  2051, 257,     259,     65504,     65519, 65520,
                 -7e4,  3e9, -3e9,   1e19,  2e19, -1e19, 1e30, 0x1p-24, 0x1p-25, 0x1.8p-24, 1e-300});
  return Tensor::from(type, {std::ssize(values)}, values);
}

void write_all_casts(Case& net, DType from) {
  net.match = Match::kExact;
  const Value x = net.input_of(values_to_cast(from));
  for (const DType to : all_types()) net.output(net.cast(x, to));
}

bool add_cases_by_type() {
  for (const DType type : all_types()) {
    add_case(fmt::format("AllOps_{}", type), [=](Case& net) { write_all_ops(net, type); });
    add_case(fmt::format("AllCastsFrom_{}", type), [=](Case& net) { write_all_casts(net, type); });
  }
  return true;
}

const bool kAddedByType = add_cases_by_type();

SUITE_CASE(FunctionsOverTheirRange) {
  net.match = Match::kEachElement;
  const Value x = net.input({4099}, DType::kFp32, {-12, 12});
  for (const ScalarOp op : {ScalarOp::kExp, ScalarOp::kLog, ScalarOp::kSqrt, ScalarOp::kSin, ScalarOp::kCos,
                            ScalarOp::kTanh, ScalarOp::kErf, ScalarOp::kSigmoid, ScalarOp::kRound}) {
    net.output(net.apply(op, {x}));
  }
}

SUITE_CASE(LogSoftmaxCloseToZero) {
  const Value x =
      net.input_of(Tensor::from<float>(DType::kFp32, {3, 3}, {0, -20, -21, 5, 5, -30, -1, 17, -2}));
  // The logarithm of its negation shows its relative error.
  const Value y = net.node(ir::Softmax{1, true}, {x});
  net.output(net.apply(ScalarOp::kLog, {net.apply(ScalarOp::kNeg, {y})}));
}

SUITE_CASE(AwkwardLiterals) {
  net.match = Match::kExact;
  const Value chosen = net.input({9}, DType::kBool);
  const Value real = net.input({9});
  for (const double literal : {kNan, kInfinity, -kInfinity, 1e-40, 3.4e38, 0.1}) {
    net.output(net.apply(ScalarOp::kSelect, {chosen, net.scalar(literal), real}));
  }
  const Value whole = net.input({9}, DType::kInt64);
  using Limits = std::numeric_limits<int64_t>;
  for (const int64_t literal : {Limits::min(), Limits::max(), (int64_t{1} << 53) + 1}) {
    net.output(net.add(whole, net.node(ir::Constant{Tensor::from(DType::kInt64, {}, std::vector{literal})})));
  }
}

SUITE_CASE(CastsRoundInsideARegion) {
  net.match = Match::kExact;
  const Value x = net.input({100}, DType::kFp32, {-300, 300});
  net.output(net.cast(net.cast(x, DType::kBf16), DType::kFp32));
  net.output(net.cast(net.cast(x, DType::kInt8), DType::kFp32));
  net.output(net.cast(net.cast(x, DType::kFp16), DType::kFp64));
}

SUITE_CASE(NarrowIntegersWrapAtEachOp) {
  const Value x = net.input({64}, DType::kInt8, {-128, 127});
  net.output(net.apply(ScalarOp::kDiv, {net.mul(x, x), net.scalar(3, DType::kInt8)}));
  const Value y = net.input({64}, DType::kUint16, {0, 65535});
  net.output(net.apply(ScalarOp::kLess, {net.add(y, y), y}));
}

}  // namespace
}  // namespace tenon::test
