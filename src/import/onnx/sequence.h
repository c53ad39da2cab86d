#pragma once

// The IR has only tensors. So a sequence is a list of them while the importer can tell its elements apart,
// and otherwise two tensors: all values end to end, and a table of shapes.

#include <optional>
#include <vector>

#include "import/onnx/expr.h"

namespace tenon::onnx {

class Sequence {
 public:
  // The width of the table of shapes. A row holds an element's sizes, and then -1s.
  static constexpr int64_t kMaxRank = 8;

  using Sizes = std::vector<std::optional<ir::Dim>>;

  // What is known of all elements.
  struct Form {
    bool is_empty = false;
    std::optional<Sizes> sizes;  // Nothing unless they have one known rank.

    static Form of(const ir::Shape& shape) { return {.sizes = Sizes(shape.begin(), shape.end())}; }
    Form joined(const Form& other) const;
    friend bool operator==(const Form&, const Form&) = default;
  };

  Sequence(Emitter& emitter, DType dtype, Exprs elements);
  Sequence(const Expr& values, const Expr& shapes, Form form);

  // Pieces of `x` along an axis, as long as the int64 vector `lengths` says.
  static Sequence split(const Expr& x, int64_t axis, const Expr& lengths);
  // Pieces of one length, and then what is left.
  static Sequence split(const Expr& x, int64_t axis, const ir::Dim& length);
  // Pieces of length 1, without the axis.
  static Sequence unstack(const Expr& x, int64_t axis);

  DType dtype() const { return dtype_; }
  const Form& form() const { return form_; }
  ir::Dim length() const;
  int rank() const;  // Throws unless the elements have one that is known.
  Expr values() const;
  Expr shapes() const;

  // A negative position counts from the end. Where there is none, it is the end.
  Expr at(const Expr& position) const;
  Sequence inserted(const Expr& element, const std::optional<Expr>& position) const;
  Sequence erased(const std::optional<Expr>& position) const;

  Expr concatenated(int64_t axis) const;
  Expr stacked(int64_t axis) const;

 private:
  struct Packed {
    Expr values, shapes;
  };

  ir::Dim read_position(const Expr& position, const ir::Dim& last) const;
  ir::Dim values_before(const ir::Dim& position) const;
  std::optional<ir::Shape> common_shape() const;
  ir::Shape shape_at(const ir::Dim& position) const;
  ir::Shape shape_but_for(int64_t axis) const;

  Emitter* emitter_;
  DType dtype_;
  Form form_;
  Exprs elements_;  // Unless it is packed.
  std::optional<Packed> packed_;
};

}  // namespace tenon::onnx
