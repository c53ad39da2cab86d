// Small codes, packed into words. Both directions go through a row of single bits, lowest first.

#include <bit>
#include <limits>

#include "base/error.h"
#include "import/onnx/operators.h"

namespace tenon::onnx {
namespace {

using ir::Dim;

// Each group of codes is one number, whose digits they are.
struct Groups {
  int64_t radix = 0, digits = 0, bits = 0;
};

Groups read_groups(Node& node) {
  if (const std::optional<int64_t> bits = node.find<int64_t>("bits")) {
    if (*bits < 1 || *bits > 8) throw bad_input("attribute 'bits' must be from 1 to 8, but is {}", *bits);
    return {int64_t{1} << *bits, 1, *bits};
  }
  Groups groups{node.positive("radix"), node.positive("group_size")};
  if (groups.radix < 2 || groups.radix > 256)
    throw bad_input("attribute 'radix' must be from 2 to 256, but is {}", groups.radix);
  uint64_t values = 1;
  for (int64_t digit = 0; digit < groups.digits; ++digit) {
    if (values > static_cast<uint64_t>(std::numeric_limits<int64_t>::max() / groups.radix))
      throw bad_input("a group of {} codes in radix {} does not fit 63 bits", groups.digits, groups.radix);
    values *= groups.radix;
  }
  groups.bits = static_cast<int64_t>(std::bit_width(values - 1));
  return groups;
}

// 1, radix, radix^2, ..., along the axis after `axis`.
Expr place_values(const Expr& x, int64_t axis, int64_t radix, int64_t digits) {
  ir::Extents values{1};
  while (std::ssize(values) < digits) values.push_back(values.back() * radix);
  return constant(x.emitter(), ir::Tensor::from(DType::kInt64, {digits}, values))
      .along(axis + 1, x.rank() + 1);
}

// Each number along the axis becomes its digits.
Expr to_digits(const Expr& x, int64_t axis, int64_t radix, int64_t digits) {
  const Expr shifted = x.split(axis, {x.size(axis), 1}) / place_values(x, axis, radix, digits);
  return (shifted % static_cast<double>(radix)).merge(axis, axis + 2);
}

// The reverse, for `count` numbers. Digits that are lacking are zero, and those left over are dropped.
Expr from_digits(const Expr& x, int64_t axis, int64_t radix, int64_t digits, const Dim& count) {
  const Expr terms =
      x.with_length(axis, count * digits).split(axis, {count, digits}) * place_values(x, axis, radix, digits);
  return terms.reduce(ir::ReduceKind::kSum, {axis + 1}).squeeze({axis + 1});
}

int64_t word_bits(DType word) {
  if (word != DType::kUint8 && word != DType::kUint32)
    throw bad_input("its words must be uint8 or uint32, but are {}", word);
  return bits_of(word);
}

Expr pack(Node& node) {
  const Expr codes = node.input(0).cast(DType::kInt64);
  const int64_t axis = to_axis(node.integer("axis", -1), codes.rank());
  const DType word = to_dtype(node.integer("output_type", 2));
  const Groups groups = read_groups(node);
  require_all(codes < static_cast<double>(groups.radix), fmt::format("codes below {}", groups.radix));
  const Expr numbers =
      from_digits(codes, axis, groups.radix, groups.digits, ceil_div(codes.size(axis), groups.digits));
  const Expr bits = to_digits(numbers, axis, 2, groups.bits);
  return from_digits(bits, axis, 2, word_bits(word), ceil_div(bits.size(axis), word_bits(word))).cast(word);
}

Expr unpack(Node& node) {
  const Expr words = node.input(0);
  const int64_t axis = to_axis(node.integer("axis", -1), words.rank());
  const int64_t width = word_bits(words.dtype());
  const Groups groups = read_groups(node);
  const Dim count = node.size(1);
  const Dim group_count = ceil_div(count, groups.digits);
  node.require_equal(words.size(axis), ceil_div(group_count * groups.bits, width),
                     "just the words that hold its count of codes");
  const Expr bits = to_digits(words.cast(DType::kInt64), axis, 2, width);
  const Expr numbers = from_digits(bits, axis, 2, groups.bits, group_count);
  return to_digits(numbers, axis, groups.radix, groups.digits).slice(axis, 0, count).cast(DType::kUint8);
}

}  // namespace

std::vector<Operator> packing() { return {{"Pack", pack}, {"Unpack", unpack}}; }

}  // namespace tenon::onnx
