// Sizes that are read at run time, branches and loops.

#include "import/onnx/flow.h"

#include <algorithm>

#include "base/error.h"
#include "reference/formulas.h"

namespace tenon::onnx {
namespace {

using ir::Dim;
using ir::Shape;

constexpr double kLargestInteger = 0x1p40;

enum class Sign { kNonnegative, kAny };

Shape bind_sizes(const Expr& vector) {
  ir::BindSizes op;
  for (int64_t i = 0; i < vector.size(0).constant(); ++i)
    op.symbols.push_back(vector.emitter().fresh_symbol());
  vector.apply(op);
  return op.symbols;
}

// Symbols are never negative, so an integer is the difference of two.
Shape bind_integers(const Expr& vector) {
  const Expr clamped = clip(vector, -kLargestInteger, kLargestInteger);
  const Shape halves = bind_sizes(concat({maximum(clamped, 0.0), maximum(-clamped, 0.0)}, 0));
  Shape values;
  for (size_t i = 0; i < halves.size() / 2; ++i) values.push_back(halves[i] - halves[halves.size() / 2 + i]);
  return values;
}

Shape read(const Expr& x, Sign sign);

// Exporters join a few sizes from the run with constants, which must stay constants.
std::optional<Shape> read_pieces(const Expr& x, Sign sign) {
  const ir::Node* producer = x.emitter().graph().producer(x.value());
  if (producer == nullptr) return std::nullopt;
  const ir::Node node = *producer;
  const bool joins = node.as<ir::Concat>() != nullptr && node.as<ir::Concat>()->axis == 0;
  const bool widens = node.as<ir::Cast>() != nullptr && x.dtype() == DType::kInt64;
  if (!joins && !widens && node.as<ir::Reshape>() == nullptr) return std::nullopt;
  Shape values;
  for (const ir::Value input : node.inputs) {
    const Expr piece(x.emitter(), input);
    if (!is_signed_integer(piece.dtype()) || !ir::is_static(piece.shape())) return std::nullopt;
    std::ranges::copy(read(piece, sign), std::back_inserter(values));
  }
  return values;
}

Shape read(const Expr& x, Sign sign) {
  Emitter& emitter = x.emitter();
  if (const std::optional<ir::Sizes> known = emitter.known_formulas(x.value())) return known->values;
  if (!reference::fits_formulas({x.dtype(), x.shape()}))
    throw bad_input("it needs a fixed, small number of integers, but was given {}", x);
  const Dim count = ir::product(x.shape());
  if (count == 0) return {};
  if (std::optional<Shape> values = read_pieces(x, sign)) return *values;
  const Expr vector = x.cast(DType::kInt64).reshape({count});
  if (sign == Sign::kAny) return bind_integers(vector);
  Shape sizes = bind_sizes(vector);
  emitter.learn(x.value(), {ir::evaluate(x.shape()), sizes});
  return sizes;
}

Expr as_condition(const Expr& x) {
  if (x.dtype() != DType::kBool) throw bad_input("it needs a bool as its condition, but was given {}", x);
  return x.reshape({});
}

void add_outputs(Emitter& emitter, const Exprs& outputs) {
  for (const Expr& output : outputs)
    emitter.graph().add_output(std::to_string(emitter.graph().outputs().size()), output.value());
}

const ir::TensorType& output_type(const ir::Graph& graph, size_t position) {
  return graph.type(graph.outputs()[position].value);
}

void expect_alike(std::string_view what, size_t position, const ir::TensorType& a, const ir::TensorType& b,
                  const Emitter& emitter) {
  if (a.dtype == b.dtype && a.rank() == b.rank()) return;
  throw bad_input("its {} {} must have one type and rank, but is both {} and {}", what, position,
                  a.to_string(emitter.graph().symbols), b.to_string(emitter.graph().symbols));
}

// Reads the results of an If or Loop in order. A size that has no formula outside gets a fresh symbol.
class Results {
 public:
  Results(Emitter& emitter, ir::Value token, const Emitter::Mark& start)
      : emitter_(emitter), token_(token), start_(start) {}

  std::optional<Dim> if_known_outside(const Dim& size) const {
    return start_.knows(size) ? std::optional(size) : std::nullopt;
  }

  const Expr& add(DType dtype, const std::vector<std::optional<Dim>>& sizes) {
    ir::Result op{std::ssize(exprs_), {dtype}};
    for (const std::optional<Dim>& size : sizes) {
      if (!size) op.fresh_axes.push_back(op.type.rank());
      op.type.shape.push_back(size ? *size : emitter_.fresh_symbol());
    }
    return exprs_.emplace_back(emitter_, emitter_.add(std::move(op), {token_}));
  }

  const Exprs& all() const { return exprs_; }

 private:
  Emitter& emitter_;
  ir::Value token_;
  Emitter::Mark start_;
  Exprs exprs_;
};

// The name of a body's first input.
constexpr const char* kTripNumber = "trip";

// By state and axis.
using Changes = std::vector<std::vector<bool>>;

struct WrittenBody {
  Emitter::Nested nested;
  bool can_stop = false;
};

WrittenBody write_body(Emitter& emitter, const Exprs& initial, const Changes& changes,
                       const LoopBody& write) {
  WrittenBody body;
  body.nested = emitter.nest([&] {
    const Expr number(emitter, emitter.graph().add_input(kTripNumber, {DType::kInt64}));
    Exprs states;
    for (const Expr& first : initial) {
      Shape shape = first.shape();
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (changes[states.size()][axis]) shape[axis] = emitter.fresh_symbol();
      }
      states.emplace_back(
          emitter, emitter.graph().add_input(fmt::format("state {}", states.size()), {first.dtype(), shape}));
    }
    const Trip trip = write(number, states);
    TENON_ASSERT(trip.states.size() == states.size());
    body.can_stop = trip.condition && known_condition(*trip.condition) != Dim(1);
    add_outputs(emitter, {body.can_stop ? as_condition(*trip.condition) : truth_value(emitter, true)});
    add_outputs(emitter, trip.states);
    add_outputs(emitter, trip.scanned);
  });
  return body;
}

// Returns whether it found any that were not known.
bool note_changes(const ir::Graph& body, Changes& changes, const Emitter& emitter) {
  bool found = false;
  for (size_t state = 0; state < changes.size(); ++state) {
    const ir::TensorType& before = body.type(body.inputs()[1 + state].value);
    const ir::TensorType& after = output_type(body, 1 + state);
    expect_alike("state", state, before, after, emitter);
    for (int axis = 0; axis < before.rank(); ++axis) {
      if (!changes[state][axis] && before.shape[axis] != after.shape[axis])
        changes[state][axis] = found = true;
    }
  }
  return found;
}

}  // namespace

Shape read_sizes(const Expr& x) {
  Shape sizes = read(x, Sign::kNonnegative);
  for (const Dim& size : sizes)
    x.emitter().require(ir::Guard::Relation::kAtMost, 0, size, "no negative size");
  return sizes;
}

Shape read_integers(const Expr& x) { return read(x, Sign::kAny); }

Expr with_short_sizes(const Expr& x) {
  Shape shape = x.shape();
  for (Dim& size : shape) {
    if (size.is_unwieldy()) size = bind_sizes(shape_value(x.emitter(), {size})).front();
  }
  return x.reshape(shape);
}

void require_all(const Expr& condition, std::string_view need) {
  const Expr failures = (!condition).cast(DType::kInt64).reshape({ir::product(condition.shape())});
  const Dim count = read_sizes(failures.reduce(ir::ReduceKind::kSum, {0}))[0];
  condition.emitter().require(ir::Guard::Relation::kEqual, count, 0, need);
}

Exprs trip_numbers(Emitter& emitter) {
  Exprs numbers;
  for (int depth = 1; depth <= emitter.depth(); ++depth) {
    const std::vector<ir::Port>& inputs = emitter.graph(depth).inputs();
    if (!inputs.empty() && inputs[0].name == kTripNumber)
      numbers.emplace_back(emitter, emitter.reach(depth, inputs[0].value));
  }
  return numbers;
}

std::optional<Dim> known_condition(const Expr& condition) {
  const std::optional<ir::Sizes> known = condition.emitter().known_formulas(as_condition(condition).value());
  return known ? std::optional(known->values.front()) : std::nullopt;
}

Exprs branch(const Expr& condition, const std::function<Exprs()>& then,
             const std::function<Exprs()>& otherwise) {
  Emitter& emitter = condition.emitter();
  const std::optional<Dim> known = known_condition(condition);
  if (known && known->is_constant()) return *known != 0 ? then() : otherwise();

  // The host evaluates a formula without asking the device.
  std::vector<ir::Value> operands{(known ? size_value(emitter, *known) : as_condition(condition)).value()};
  const Emitter::Mark start = emitter.mark();
  const auto write = [&](const std::function<Exprs()>& body) {
    Emitter::Nested nested = emitter.nest([&] { add_outputs(emitter, body()); });
    operands.insert(operands.end(), nested.captures.begin(), nested.captures.end());
    return ir::Subgraph(std::move(nested.graph));
  };
  const ir::If op{write(then), write(otherwise)};
  const size_t count = op.then_branch->outputs().size();
  if (op.else_branch->outputs().size() != count)
    throw bad_input("its branches must have as many outputs, but have {} and {}", count,
                    op.else_branch->outputs().size());
  for (size_t i = 0; i < count; ++i)
    expect_alike("output", i, output_type(*op.then_branch, i), output_type(*op.else_branch, i), emitter);

  Results results(emitter, emitter.add(op, operands), start);
  for (size_t i = 0; i < count; ++i) {
    const ir::TensorType& first = output_type(*op.then_branch, i);
    const Shape& second = output_type(*op.else_branch, i).shape;
    std::vector<std::optional<Dim>> sizes;
    for (const Dim& size : first.shape)
      sizes.push_back(size == second[sizes.size()] ? results.if_known_outside(size) : std::nullopt);
    results.add(first.dtype, sizes);
  }
  return results.all();
}

Exprs loop(const Expr& limit, const Exprs& states, const LoopBody& body,
           const std::optional<Expr>& condition) {
  Emitter& emitter = limit.emitter();
  const Expr most = limit.cast(DType::kInt64).reshape({});
  const Expr starts = condition ? as_condition(*condition) : truth_value(emitter, true);
  std::vector<ir::Value> operands{most.value(), starts.value()};
  Changes changes;
  for (const Expr& state : states) {
    operands.push_back(state.value());
    changes.emplace_back(state.rank());
  }
  const Emitter::Mark start = emitter.mark();
  WrittenBody written = write_body(emitter, states, changes, body);
  while (note_changes(written.nested.graph, changes, emitter)) {
    emitter.roll_back(start);
    written = write_body(emitter, states, changes, body);
  }
  operands.insert(operands.end(), written.nested.captures.begin(), written.nested.captures.end());
  const ir::Loop op{ir::Subgraph(std::move(written.nested.graph)), std::ssize(states)};

  Results results(emitter, emitter.add(op, operands), start);
  for (size_t state = 0; state < states.size(); ++state) {
    std::vector<std::optional<Dim>> sizes;
    for (const Dim& size : states[state].shape())
      sizes.push_back(changes[state][sizes.size()] ? std::nullopt : std::optional(size));
    results.add(states[state].dtype(), sizes);
  }
  std::optional<Dim> trips;
  const std::optional<ir::Sizes> known_limit = emitter.known_formulas(most.value());
  if (known_limit && !written.can_stop && known_condition(starts) == Dim(1))
    trips = ir::max(known_limit->values[0], 0);
  for (size_t output = 1 + states.size(); output < op.body->outputs().size(); ++output) {
    std::vector<std::optional<Dim>> sizes{trips};
    for (const Dim& size : output_type(*op.body, output).shape)
      sizes.push_back(results.if_known_outside(size));
    trips = results.add(output_type(*op.body, output).dtype, sizes).size(0);
  }
  return results.all();
}

}  // namespace tenon::onnx
