// DequantizePacked: the block formats of GGUF files. All blocks are decoded side by side, so every tensor
// here is [blocks, something], of int32 or FP32.

#include <algorithm>
#include <array>
#include <map>

#include "base/error.h"
#include "gguf_codebooks.h"
#include "import/onnx/operators.h"

namespace tenon::onnx {
namespace {

using ir::ScalarOp;

int64_t width_of(const Expr& x) { return x.size(1).constant(); }
Expr real(const Expr& x) { return x.cast(DType::kFp32); }
Expr operator>>(const Expr& x, const Operand& count) { return elementwise(ScalarOp::kShiftRight, x, count); }
Expr operator<<(const Expr& x, const Operand& count) { return elementwise(ScalarOp::kShiftLeft, x, count); }

// The lowest `count` fields of `bits` bits. Of each run of numbers come all first fields, then all second.
Expr fields(const Expr& x, int bits, int count, int run = 1) {
  const Expr shifts = (iota(x.emitter(), count).cast(DType::kInt32) * bits).along(2, 4);
  return ((x.split(1, {width_of(x) / run, 1, run}) >> shifts) & ((1 << bits) - 1)).merge(1, 4);
}

// Little-endian numbers of `size` bytes.
Expr joined(const Expr& bytes, int size) {
  const Expr shifts = iota(bytes.emitter(), size).cast(DType::kInt32) * 8;
  return (bytes.split(1, {width_of(bytes) / size, size}) << shifts)
      .reduce(ir::ReduceKind::kSum, {2})
      .squeeze({2});
}

Expr from_half(const Expr& bits) { return real(bits.cast(DType::kUint16).apply(ir::Bitcast{DType::kFp16})); }

// Each of `few` stands for an equal share of the columns of `many`.
Expr spread_over(const Expr& few, const Expr& many) {
  return few.split(1, {few.size(1), 1}).stretch(2, width_of(many) / width_of(few)).merge(1, 3);
}
Expr scaled(const Expr& scales, const Expr& codes) { return spread_over(scales, codes) * real(codes); }

// The rows of a table, end to end.
template <class Table>
Expr looked_up(const Table& table, int64_t row_width, const Expr& rows) {
  const ir::Tensor values = ir::Tensor::from(DType::kFp32, {std::ssize(table) / row_width, row_width},
                                             std::vector<float>(table.begin(), table.end()));
  return constant(rows.emitter(), values).gather(0, rows).merge(1, 3);
}

Expr nonlinear(const Expr& nibbles) {
  return looked_up(std::array{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}, 1,
                   nibbles);
}

Expr doubled_fp4(const Expr& nibbles) {
  return looked_up(std::array{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, 1, nibbles);
}

// A bit for each of eight values.
Expr signs(const Expr& bytes) { return real(1 - 2 * fields(bytes, 1, 8)); }

// Only seven are stored: an even number of them is set.
Expr even_signs(const Expr& bits) {
  Expr parity = bits;
  for (const int shift : {4, 2, 1}) parity = elementwise(ScalarOp::kXor, parity, parity >> shift);
  return signs(bits | ((parity & 1) << 7));
}

// Places and lengths are in bytes.
struct Blocks {
  Expr all;

  Expr bytes(int first, int length) const { return all.slice(1, first, length); }
  Expr signed_bytes(int first, int length) const { return bytes(first, length).cast(DType::kInt8); }
  Expr half(int first) const { return from_half(joined(bytes(first, 2), 2)); }
  Expr codes(int first, int length, int bits, int run = 1) const {
    return fields(bytes(first, length), bits, 8 / bits, run);
  }
  Expr nibbles(int first) const { return codes(first, 16, 4, 16); }
  Expr five_bits(int first) const { return nibbles(first + 4) | (codes(first, 4, 1) << 4); }
};

// Q4_K and Q5_K have eight scales and eight offsets of six bits each.
Expr with_six_bit_scales(const Blocks& b, const Expr& codes) {
  const auto eight = [&](int first, const Expr& low_bits) {
    return concat({b.bytes(first, 4) & 63, low_bits | (b.bytes(first, 4) >> 6 << 4)}, 1);
  };
  return scaled(scaled(b.half(0), eight(4, b.bytes(12, 4) & 15)), codes) -
         spread_over(scaled(b.half(2), eight(8, b.bytes(12, 4) >> 4)), codes);
}

Expr q2_k(const Blocks& b) {
  const Expr codes = b.codes(16, 64, 2, 32);
  return scaled(scaled(b.half(80), b.bytes(0, 16) & 15), codes) -
         spread_over(scaled(b.half(82), b.bytes(0, 16) >> 4), codes);
}

Expr q3_k(const Blocks& b) {
  const Expr scales = (b.codes(96, 8, 4, 8) | (b.codes(104, 4, 2, 4) << 4)) - 32;
  return scaled(scaled(b.half(108), scales), (b.codes(32, 64, 2, 32) | (b.codes(0, 32, 1, 32) << 2)) - 4);
}

Expr q6_k(const Blocks& b) {
  const Expr codes = (b.codes(0, 128, 4, 64) | (b.codes(128, 64, 2, 32) << 4)) - 32;
  return scaled(scaled(b.half(208), b.signed_bytes(192, 16)), codes);
}

Expr q8_k(const Blocks& b) {
  return scaled(joined(b.bytes(0, 4), 4).apply(ir::Bitcast{DType::kFp32}), b.signed_bytes(4, 256));
}

Expr by_halves(const Blocks& b, const Expr& scales, double unit, const Expr& values) {
  return scaled(b.half(0) * (real(scales) + 0.5) * unit, values);
}

// Each word has four sets of signs and a scale.
Expr with_signs_and_scales(const Blocks& b, const Expr& words, double unit, const Expr& values) {
  return by_halves(b, (words >> 28) & 15, unit, values) * even_signs(fields(words, 7, 4));
}

Expr iq2_xxs(const Blocks& b) {
  const Expr words = joined(b.bytes(2, 64), 4);
  const Expr values = looked_up(kIq2xxsGrid, 8, fields(words.slice(1, 0, 8, 2), 8, 4));
  return with_signs_and_scales(b, words.slice(1, 1, 8, 2), 0.25, values);
}

Expr iq2_xs(const Blocks& b) {
  const Expr words = joined(b.bytes(2, 64), 2);
  return by_halves(b, b.codes(66, 8, 4), 0.25, looked_up(kIq2xsGrid, 8, words & 511)) *
         even_signs(words >> 9);
}

Expr iq2_s(const Blocks& b) {
  const Expr values = looked_up(kIq2sGrid, 8, b.bytes(2, 32) | (b.codes(66, 8, 2) << 8));
  return by_halves(b, b.codes(74, 8, 4), 0.25, values) * signs(b.bytes(34, 32));
}

Expr iq3_xxs(const Blocks& b) {
  return with_signs_and_scales(b, joined(b.bytes(66, 32), 4), 0.5, looked_up(kIq3xxsGrid, 4, b.bytes(2, 64)));
}

Expr iq3_s(const Blocks& b) {
  const Expr values = looked_up(kIq3sGrid, 4, b.bytes(2, 64) | (b.codes(66, 8, 1) << 8));
  return by_halves(b, b.codes(106, 4, 4), 2, values) * signs(b.bytes(74, 32));
}

Expr shifted_ternaries(const Expr& unit, const Expr& scales, const Expr& rows, const Expr& is_lowered) {
  const Expr values = looked_up(kIq1sGrid, 8, rows);
  return scaled(scaled(unit, 2 * scales + 1), values + spread_over(0.125 - real(is_lowered) / 4, values));
}

Expr iq1_s(const Blocks& b) {
  const Expr words = joined(b.bytes(34, 16), 2);
  return shifted_ternaries(b.half(0), (words >> 12) & 7, b.bytes(2, 32) | (fields(words, 3, 4) << 8),
                           words >> 15);
}

// Its FP16 unit is spread over the top nibbles of four words.
Expr iq1_m(const Blocks& b) {
  const Expr words = joined(b.bytes(48, 8), 2);
  const Expr unit_bytes = (words.slice(1, 0, 2, 2) >> 12) | (words.slice(1, 1, 2, 2) >> 12 << 4);
  const Expr high = b.codes(32, 16, 4);
  return shifted_ternaries(from_half(joined(unit_bytes, 2)), fields(words, 3, 4),
                           b.bytes(0, 32) | ((high & 7) << 8), high >> 3);
}

Expr iq4_xs(const Blocks& b) {
  const Expr scales = (b.codes(4, 4, 4) | (b.codes(2, 2, 2) << 4)) - 32;
  return scaled(scaled(b.half(0), scales), nonlinear(b.codes(8, 128, 4, 16)));
}

// A byte is a fraction, whose digits in base 3 are the codes.
Expr tq1_0(const Blocks& b) {
  Exprs digits;
  for (const auto& [first, length, count] : {std::array{0, 32, 5}, {32, 16, 5}, {48, 4, 4}}) {
    for (int digit = 0, power = 1; digit < count; ++digit, power *= 3)
      digits.push_back(((b.bytes(first, length) * power) & 255) * 3 >> 8);
  }
  return scaled(b.half(52), concat(digits, 1) - 1);
}

Expr mxfp4(const Blocks& b) {
  const Expr exponent = b.bytes(0, 1);
  const Expr bits = where(exponent < 2, exponent.scalar(1 << 21) << exponent, (exponent - 1) << 23);
  return scaled(bits.apply(ir::Bitcast{DType::kFp32}), doubled_fp4(b.nibbles(1)));
}

Expr nvfp4(const Blocks& b) {
  const Expr exponents = (b.bytes(0, 4) >> 3) & 15;
  const Expr mantissas = b.bytes(0, 4) & 7;
  const Expr sizes = where(equal(exponents, 0), mantissas * 2, (mantissas + 8) << exponents);
  return scaled(real(where(equal(b.bytes(0, 4), 127), 0, sizes)) * 0x1p-11,
                doubled_fp4(b.codes(4, 32, 4, 8)));
}

struct Format {
  int64_t bytes;
  Expr (*decode)(const Blocks&);
};

const std::map<std::string, Format>& formats() {
  using B = const Blocks&;
  static const std::map<std::string, Format> kFormats{
      {"gguf:q1_0", {18, [](B b) { return scaled(b.half(0), 2 * b.codes(2, 16, 1) - 1); }}},
      {"gguf:q2_0", {18, [](B b) { return scaled(b.half(0), b.codes(2, 16, 2) - 1); }}},
      {"gguf:q4_0", {18, [](B b) { return scaled(b.half(0), b.nibbles(2) - 8); }}},
      {"gguf:q4_1", {20, [](B b) { return scaled(b.half(0), b.nibbles(4)) + b.half(2); }}},
      {"gguf:q5_0", {22, [](B b) { return scaled(b.half(0), b.five_bits(2) - 16); }}},
      {"gguf:q5_1", {24, [](B b) { return scaled(b.half(0), b.five_bits(4)) + b.half(2); }}},
      {"gguf:q8_0", {34, [](B b) { return scaled(b.half(0), b.signed_bytes(2, 32)); }}},
      {"gguf:q8_1", {36, [](B b) { return scaled(b.half(0), b.signed_bytes(4, 32)); }}},
      {"gguf:q2_k", {84, q2_k}},
      {"gguf:q3_k", {110, q3_k}},
      {"gguf:q4_k", {144, [](B b) { return with_six_bit_scales(b, b.codes(16, 128, 4, 32)); }}},
      {"gguf:q5_k",
       {176,
        [](B b) { return with_six_bit_scales(b, b.codes(48, 128, 4, 32) | (b.codes(16, 32, 1, 32) << 4)); }}},
      {"gguf:q6_k", {210, q6_k}},
      {"gguf:q8_k", {292, q8_k}},
      {"gguf:iq1_s", {50, iq1_s}},
      {"gguf:iq1_m", {56, iq1_m}},
      {"gguf:iq2_xxs", {66, iq2_xxs}},
      {"gguf:iq2_xs", {74, iq2_xs}},
      {"gguf:iq2_s", {82, iq2_s}},
      {"gguf:iq3_xxs", {98, iq3_xxs}},
      {"gguf:iq3_s", {110, iq3_s}},
      {"gguf:iq4_nl", {18, [](B b) { return scaled(b.half(0), nonlinear(b.nibbles(2))); }}},
      {"gguf:iq4_xs", {136, iq4_xs}},
      {"gguf:tq1_0", {54, tq1_0}},
      {"gguf:tq2_0", {66, [](B b) { return scaled(b.half(64), b.codes(0, 64, 2, 32) - 1); }}},
      {"gguf:mxfp4", {17, mxfp4}},
      {"gguf:nvfp4", {36, nvfp4}},
  };
  return kFormats;
}

Expr dequantize_packed(Node& node) {
  const Expr x = node.input(0);
  if (x.dtype() != DType::kUint8 || x.rank() != 1)
    throw bad_input("it needs a vector of bytes, but was given {}", x);
  const auto name = node.required<std::string>("format");
  if (!formats().contains(name)) throw bad_input("the format '{}' is unknown", name);
  const Format& format = formats().at(name);
  const auto shape = node.required<ir::Extents>("shape");
  if (shape.empty() || std::ranges::min(shape) < 0)
    throw bad_input("its shape must have sizes, and none negative, but is {}", bracketed(shape));
  const Expr values =
      format.decode({x.cast(DType::kInt32).split(0, {floor_div(x.size(0), format.bytes), format.bytes})});
  node.require_equal(shape.back() % width_of(values), 0,
                     fmt::format("rows of whole blocks of {}", width_of(values)));
  return values.reshape(ir::to_shape(shape)).cast(to_dtype(node.integer("output_dtype", 1)));
}

}  // namespace

std::vector<Operator> gguf() { return {{"DequantizePacked", dequantize_packed}}; }

}  // namespace tenon::onnx
