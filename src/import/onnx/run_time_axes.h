#pragma once

// Axes that are known only at run time. Ranks stay fixed, so an operator treats every axis alike, and these
// tell it what to do on each.

#include <optional>

#include "import/onnx/node.h"

namespace tenon::onnx {

class RunTimeAxes {
 public:
  // Nothing if the node has no such input, or if that follows from constants.
  static std::optional<RunTimeAxes> of(Node& node, size_t position, int64_t input_since, int rank);

  // One that is out of range, or comes twice, fails the run.
  RunTimeAxes(const Expr& axes, int rank);

  ir::Dim count() const { return is_named_.size(0); }
  // bool[rank]: whether each axis is among them.
  Expr mask() const;
  // int64[rank]: each of `values` in the place of its axis, and `otherwise` in the others.
  Expr spread(const Expr& values, int64_t otherwise) const;

  // `shape` without them.
  ir::Shape removed_from(const ir::Shape& shape) const;
  // `shape` with a 1 at each of them.
  ir::Shape inserted_into(const ir::Shape& shape) const;

 private:
  Expr is_named_;  // bool[count, rank]
};

// `apply` for the one axis, of the first `count` of a tensor of that rank, that the integer `axis` names.
Expr on_axis(const Expr& axis, int rank, int count, const std::function<Expr(int64_t axis)>& apply);

}  // namespace tenon::onnx
