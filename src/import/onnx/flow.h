#pragma once

// Branches and loops for importers. Inside a body, any Expr from outside can be used as it is. An Expr made
// inside must not leave it other than as a result.

#include <functional>
#include <optional>
#include <vector>

#include "import/onnx/expr.h"

namespace tenon::onnx {

// The results of one of two bodies, which must agree in type and rank. `condition` is a bool of one element.
Exprs branch(const Expr& condition, const std::function<Exprs()>& then,
             const std::function<Exprs()>& otherwise);

struct Trip {
  Exprs states;                   // For the next trip, of the same types and ranks. Their sizes may change.
  Exprs scanned;                  // Each has one shape on all trips.
  std::optional<Expr> condition;  // Whether to go on: a bool of one element. If there is none, yes.
};

// `number` is an int64 scalar that counts from 0. The body may be written more than once, to find out which
// sizes change.
using LoopBody = std::function<Trip(const Expr& number, const Exprs& states)>;

// Runs the body at most `limit` times, and not at all unless `condition` holds. Gives the last states, and
// then each scanned value with the trips as a new first axis.
Exprs loop(const Expr& limit, const Exprs& states, const LoopBody& body,
           const std::optional<Expr>& condition = std::nullopt);

// The `number` of each loop whose body is being written, from the outermost in.
Exprs trip_numbers(Emitter& emitter);

// The formula of a condition that follows from constants and shapes: 1 or 0.
std::optional<ir::Dim> known_condition(const Expr& condition);

}  // namespace tenon::onnx
