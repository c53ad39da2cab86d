#include "import/onnx/sequence.h"

#include <algorithm>

#include "base/error.h"

namespace tenon::onnx {
namespace {

using ir::Dim;
using ir::ReduceKind;
using ir::Shape;

// Up to this many pieces stay separate tensors.
constexpr int64_t kLongestList = 256;

Expr as_row(Emitter& emitter, Shape shape) {
  if (std::ssize(shape) > Sequence::kMaxRank)
    throw bad_input("a sequence's elements have at most {} axes, not {}", Sequence::kMaxRank, shape.size());
  shape.resize(Sequence::kMaxRank, -1);
  return {emitter, emitter.add(ir::Sizes{{1, Sequence::kMaxRank}, std::move(shape)})};
}

Expr is_column(Emitter& emitter, int64_t axis) {
  return equal(iota(emitter, Sequence::kMaxRank), static_cast<double>(axis));
}

// With [first, first + count) of axis 0 replaced.
Expr spliced(const Expr& x, const Dim& first, const Dim& count, Exprs replacement) {
  x.emitter().require(ir::Guard::Relation::kAtMost, first + count, x.size(0),
                      "a sequence with as many values as its shapes say");
  replacement.insert(replacement.begin(), x.slice(0, 0, first));
  replacement.push_back(x.slice(0, first + count, x.size(0) - first - count));
  return concat(replacement, 0);
}

// Pieces along one axis, each laid flat after the other.
struct Pieces {
  Dim outer, length, inner;  // The whole, seen as three axes.
  Expr lengths;

  Pieces(const Shape& whole, int64_t axis, const Expr& piece_lengths)
      : outer(ir::product(std::span(whole).first(axis))),
        length(whole[axis]),
        inner(ir::product(std::span(whole).subspan(axis + 1))),
        lengths(piece_lengths) {}

  Expr ends() const { return lengths.apply(ir::Cumulate{}); }

  // For positions along the axis.
  Expr piece_at(const Expr& positions) const {
    const Expr passed = ends() <= positions.along(0, 2);
    return flat(passed.cast(DType::kInt64).reduce(ReduceKind::kSum, {1}));
  }

  // For each row of `inner` values in the whole, the row in the pieces.
  Expr rows_in_pieces() const {
    Emitter& emitter = lengths.emitter();
    const Expr positions = iota(emitter, length);
    const Expr piece = piece_at(positions);
    const Expr start = (ends() - lengths).gather(0, piece);
    return flat(start * size_value(emitter, outer - 1) + positions +
                iota(emitter, outer).along(0, 2) * lengths.gather(0, piece));
  }

  // The other way round.
  Expr rows_in_whole() const {
    Emitter& emitter = lengths.emitter();
    const Expr rows = iota(emitter, outer * length);
    const Expr piece = piece_at(rows / size_value(emitter, outer));
    const Expr start = (ends() - lengths).gather(0, piece);
    const Expr within = rows - start * size_value(emitter, outer);
    const Expr own_length = lengths.gather(0, piece);
    return within / own_length * size_value(emitter, length) + start + within % own_length;
  }
};

}  // namespace

Sequence::Form Sequence::Form::joined(const Form& other) const {
  if (is_empty || other.is_empty) return is_empty ? other : *this;
  if (!sizes || !other.sizes || sizes->size() != other.sizes->size()) return {};
  Sizes shared;
  for (const std::optional<Dim>& size : *sizes)
    shared.push_back(size == (*other.sizes)[shared.size()] ? size : std::nullopt);
  return {.sizes = shared};
}

Sequence::Sequence(Emitter& emitter, DType dtype, Exprs elements)
    : emitter_(&emitter), dtype_(dtype), form_{.is_empty = true}, elements_(std::move(elements)) {
  for (const Expr& element : elements_) {
    if (element.dtype() != dtype) throw bad_input("a sequence of {} cannot hold {}", dtype, element);
    form_ = form_.joined(Form::of(element.shape()));
  }
}

Sequence::Sequence(const Expr& values, const Expr& shapes, Form form)
    : emitter_(&values.emitter()),
      dtype_(values.dtype()),
      form_(std::move(form)),
      packed_({values, shapes}) {}

Sequence Sequence::split(const Expr& x, int64_t axis, const Expr& lengths) {
  Emitter& emitter = x.emitter();
  constexpr std::string_view kNeed = "lengths that add up to the size of the axis";
  if (emitter.known_formulas(lengths.value())) {
    Exprs elements;
    Dim start;
    for (const Dim& length : read_sizes(lengths)) {
      emitter.require(ir::Guard::Relation::kAtMost, start + length, x.size(axis), kNeed);
      elements.push_back(x.slice(axis, start, length));
      start += length;
    }
    emitter.require(ir::Guard::Relation::kEqual, start, x.size(axis), kNeed);
    return {emitter, x.dtype(), elements};
  }
  const Expr total = lengths.reduce(ReduceKind::kSum, {0});
  require_all(concat({lengths >= 0.0, equal(total, size_value(emitter, x.size(axis)))}, 0), kNeed);
  const Pieces pieces(x.shape(), axis, lengths);
  const Expr rows = x.reshape({pieces.outer * pieces.length, pieces.inner});
  Form form = Form::of(x.shape());
  form.sizes.value()[axis].reset();
  return {flat(pieces.outer == 1 ? rows : rows.gather(0, pieces.rows_in_whole())),
          where(is_column(emitter, axis), lengths.along(0, 2), as_row(emitter, x.shape())), form};
}

Sequence Sequence::split(const Expr& x, int64_t axis, const Dim& length) {
  Emitter& emitter = x.emitter();
  emitter.require(ir::Guard::Relation::kAtMost, 1, length, "a positive length for the pieces");
  const Expr starts = iota(emitter, ceil_div(x.size(axis), length)) * size_value(emitter, length);
  return split(x, axis, minimum(size_value(emitter, x.size(axis)) - starts, size_value(emitter, length)));
}

Sequence Sequence::unstack(const Expr& x, int64_t axis) {
  const Dim count = x.size(axis);
  if (count.is_constant() && count.constant() <= kLongestList) {
    Exprs elements;
    for (int64_t i = 0; i < count.constant(); ++i) elements.push_back(x.slice(axis, i, 1).squeeze({axis}));
    return {x.emitter(), x.dtype(), elements};
  }
  ir::Extents order = axes_between(0, x.rank());
  std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  Shape shape = x.shape();
  shape.erase(shape.begin() + axis);
  return {flat(x.transpose(order)), as_row(x.emitter(), shape).stretch(0, count), Form::of(shape)};
}

Dim Sequence::length() const { return packed_ ? packed_->shapes.size(0) : std::ssize(elements_); }

int Sequence::rank() const {
  if (!form_.sizes)
    throw bad_input("it needs a sequence whose elements have one rank, which the model gives");
  return static_cast<int>(form_.sizes->size());
}

Expr Sequence::values() const {
  if (packed_) return packed_->values;
  Exprs parts{constant(*emitter_, {dtype_, {0}, {}})};
  for (const Expr& element : elements_) parts.push_back(flat(element));
  return concat(parts, 0);
}

Expr Sequence::shapes() const {
  if (packed_) return packed_->shapes;
  Exprs rows{constant(*emitter_, {DType::kInt64, {0, kMaxRank}, {}})};
  for (const Expr& element : elements_) rows.push_back(as_row(*emitter_, element.shape()));
  return concat(rows, 0);
}

Expr Sequence::at(const Expr& position) const {
  const std::optional<ir::Sizes> known = emitter_->known_formulas(position.value());
  if (!packed_ && known && ir::is_static(known->values))
    return elements_[read_position(position, length() - 1).constant()];
  if (std::optional<Shape> shape = common_shape()) {
    shape->insert(shape->begin(), length());
    return values().reshape(*shape).gather(0, position.reshape({}));
  }
  const Dim place = read_position(position, length() - 1);
  const Shape shape = shape_at(place);
  const Dim first = values_before(place);
  const Expr all = values();
  emitter_->require(ir::Guard::Relation::kAtMost, first + ir::product(shape), all.size(0),
                    "a sequence with as many values as its shapes say");
  return all.slice(0, first, ir::product(shape)).reshape(shape);
}

Sequence Sequence::inserted(const Expr& element, const std::optional<Expr>& position) const {
  const Dim place = position ? read_position(*position, length()) : length();
  if (!packed_ && place.is_constant()) {
    Exprs elements = elements_;
    elements.insert(elements.begin() + place.constant(), element);
    return {*emitter_, dtype_, elements};
  }
  const Sequence one(*emitter_, dtype_, {element});
  const Expr all = values();
  return {spliced(all, position ? values_before(place) : all.size(0), 0, {one.values()}),
          spliced(shapes(), place, 0, {one.shapes()}), form_.joined(one.form())};
}

Sequence Sequence::erased(const std::optional<Expr>& position) const {
  const Dim place = read_position(position ? *position : size_value(*emitter_, -1), length() - 1);
  if (!packed_ && place.is_constant()) {
    Exprs elements = elements_;
    elements.erase(elements.begin() + place.constant());
    return {*emitter_, dtype_, elements};
  }
  const Dim first = values_before(place);
  return {spliced(values(), first, values_before(place + 1) - first, {}), spliced(shapes(), place, 1, {}),
          form_};
}

Expr Sequence::concatenated(int64_t axis) const {
  if (!packed_ && !elements_.empty()) return concat(elements_, axis);
  Shape whole = shape_but_for(axis);
  if (const std::optional<Dim>& own = form_.sizes.value()[axis]) {
    whole[axis] = length() * *own;
    return stacked(axis).reshape(whole);
  }
  const Expr lengths = flat(shapes().slice(1, axis, 1));
  whole[axis] = read_sizes(lengths.reduce(ReduceKind::kSum, {0}))[0];
  const Pieces pieces(whole, axis, lengths);
  const Expr rows = values().reshape({pieces.outer * pieces.length, pieces.inner});
  return (pieces.outer == 1 ? rows : rows.gather(0, pieces.rows_in_pieces())).reshape(whole);
}

Expr Sequence::stacked(int64_t axis) const {
  if (!packed_ && !elements_.empty()) {
    Exprs layers;
    for (const Expr& element : elements_) {
      Shape shape = element.shape();
      shape.insert(shape.begin() + axis, 1);
      layers.push_back(element.reshape(shape));
    }
    return concat(layers, axis);
  }
  Shape whole = shape_but_for(kMaxRank);
  whole.insert(whole.begin(), length());
  ir::Extents order = axes_between(1, rank() + 1);
  order.insert(order.begin() + axis, 0);
  return values().reshape(whole).transpose(order);
}

Dim Sequence::read_position(const Expr& position, const Dim& last) const {
  const Expr given = position.cast(DType::kInt64).reshape({});
  const Dim place = read_sizes(where(given < 0.0, given + size_value(*emitter_, length()), given))[0];
  emitter_->require(ir::Guard::Relation::kAtMost, place, last, "a position in the sequence");
  return place;
}

Dim Sequence::values_before(const Dim& position) const {
  if (const std::optional<Shape> shape = common_shape()) return position * ir::product(*shape);
  const Expr counts = abs(shapes().slice(0, 0, position)).reduce(ReduceKind::kProduct, {1});
  return read_sizes(counts.reduce(ReduceKind::kSum, {0}))[0];
}

std::optional<Shape> Sequence::common_shape() const {
  if (!form_.sizes) return std::nullopt;
  Shape shape;
  for (const std::optional<Dim>& size : *form_.sizes) {
    if (!size) return std::nullopt;
    shape.push_back(*size);
  }
  return shape;
}

Shape Sequence::shape_at(const Dim& position) const {
  Shape shape = read_sizes(shapes().slice(0, position, 1).slice(1, 0, rank()));
  for (int axis = 0; axis < rank(); ++axis) shape[axis] = form_.sizes.value()[axis].value_or(shape[axis]);
  return shape;
}

// The shape of the first element, which the others must share on all other axes.
Shape Sequence::shape_but_for(int64_t axis) const {
  emitter_->require(ir::Guard::Relation::kAtMost, 1, length(), "a sequence that is not empty");
  if (const std::optional<Shape> shape = common_shape()) return *shape;
  const Expr table = shapes();
  require_all(equal(table, table.slice(0, 0, 1)) | is_column(*emitter_, axis),
              "elements with equal sizes on the axes that it does not join");
  return shape_at(0);
}

}  // namespace tenon::onnx
