#include "ir/scalar_op.h"

#include <array>

#include "ir/element.h"

namespace tenon::ir {
namespace {

enum class Domain { kFloats, kIntegers, kNumbers, kBools, kBits, kComparable, kAny };

struct Signature {
  std::string_view name;
  int arity;
  Domain domain;
  bool gives_bool = false;
};

// In the order of ScalarOp.
constexpr auto kSignatures = std::to_array<Signature>({
    {"neg", 1, Domain::kNumbers},
    {"abs", 1, Domain::kNumbers},
    {"floor", 1, Domain::kFloats},
    {"ceil", 1, Domain::kFloats},
    {"round", 1, Domain::kFloats},
    {"sqrt", 1, Domain::kFloats},
    {"exp", 1, Domain::kFloats},
    {"log", 1, Domain::kFloats},
    {"sin", 1, Domain::kFloats},
    {"cos", 1, Domain::kFloats},
    {"tanh", 1, Domain::kFloats},
    {"erf", 1, Domain::kFloats},
    {"sigmoid", 1, Domain::kFloats},
    {"expm1", 1, Domain::kFloats},
    {"log1p", 1, Domain::kFloats},
    {"tan", 1, Domain::kFloats},
    {"asin", 1, Domain::kFloats},
    {"acos", 1, Domain::kFloats},
    {"atan", 1, Domain::kFloats},
    {"sinh", 1, Domain::kFloats},
    {"cosh", 1, Domain::kFloats},
    {"asinh", 1, Domain::kFloats},
    {"acosh", 1, Domain::kFloats},
    {"atanh", 1, Domain::kFloats},
    {"not", 1, Domain::kBools},
    {"add", 2, Domain::kNumbers},
    {"sub", 2, Domain::kNumbers},
    {"mul", 2, Domain::kNumbers},
    {"div", 2, Domain::kNumbers},
    {"rem", 2, Domain::kNumbers},
    {"pow", 2, Domain::kNumbers},
    {"min", 2, Domain::kNumbers},
    {"max", 2, Domain::kNumbers},
    {"and", 2, Domain::kBits},
    {"or", 2, Domain::kBits},
    {"xor", 2, Domain::kBits},
    {"shift_left", 2, Domain::kIntegers},
    {"shift_right", 2, Domain::kIntegers},
    {"equal", 2, Domain::kComparable, true},
    {"less", 2, Domain::kNumbers, true},
    {"less_or_equal", 2, Domain::kNumbers, true},
    {"select", 3, Domain::kAny},
});
static_assert(kSignatures.size() == static_cast<size_t>(ScalarOp::kSelect) + 1);

const Signature& signature(ScalarOp op) { return kSignatures.at(static_cast<size_t>(op)); }

}  // namespace

std::string_view name_of(ScalarOp op) { return signature(op).name; }

std::optional<ScalarOp> scalar_op_named(std::string_view name) {
  for (size_t op = 0; op < kSignatures.size(); ++op) {
    if (kSignatures[op].name == name) return static_cast<ScalarOp>(op);
  }
  return std::nullopt;
}

int arity(ScalarOp op) { return signature(op).arity; }

bool accepts(ScalarOp op, DType operands) {
  switch (signature(op).domain) {
    case Domain::kFloats: return is_float(operands);
    case Domain::kIntegers: return is_integer(operands);
    case Domain::kNumbers: return has_arithmetic(operands);
    case Domain::kBools: return operands == DType::kBool;
    case Domain::kBits: return is_integer(operands) || operands == DType::kBool;
    case Domain::kComparable: return !is_compact(operands);
    case Domain::kAny: break;
  }
  return true;
}

DType result_type(ScalarOp op, DType operands) { return signature(op).gives_bool ? DType::kBool : operands; }

}  // namespace tenon::ir
