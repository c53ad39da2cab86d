#include "import/onnx/run_time_axes.h"

#include "base/error.h"
#include "import/onnx/flow.h"

namespace tenon::onnx {
namespace {

Expr from_start(const Expr& given, int rank) {
  if (!is_integer(given.dtype())) throw bad_input("its axes must be integers, but are {}", given);
  const Expr axes = given.cast(DType::kInt64);
  return where(axes < 0, axes + rank, axes);
}

Expr column_sums(const Expr& x) {
  return x.cast(DType::kInt64).reduce(ir::ReduceKind::kSum, {0}).squeeze({0});
}

Expr choose_among(std::span<const int64_t> axes, const Expr& chosen,
                  const std::function<Expr(int64_t)>& apply) {
  if (axes.size() == 1) return apply(axes[0]);
  return branch(
      equal(chosen, static_cast<double>(axes[0])), [&] { return Exprs{apply(axes[0])}; },
      [&] { return Exprs{choose_among(axes.subspan(1), chosen, apply)}; })[0];
}

}  // namespace

std::optional<RunTimeAxes> RunTimeAxes::of(Node& node, size_t position, int64_t input_since, int rank) {
  if (node.opset() < input_since || !node.is_run_time(position)) return std::nullopt;
  return RunTimeAxes(node.input(position), rank);
}

RunTimeAxes::RunTimeAxes(const Expr& axes, int rank)
    : is_named_(
          equal(from_start(axes, rank).reshape({ir::product(axes.shape()), 1}), iota(axes.emitter(), rank))) {
  require_all(equal(column_sums(mask()), size_value(axes.emitter(), count())),
              fmt::format("axes of a tensor of rank {}, each at most once", rank));
}

Expr RunTimeAxes::mask() const { return column_sums(is_named_) > 0; }

Expr RunTimeAxes::spread(const Expr& values, int64_t otherwise) const {
  const Expr column = values.cast(DType::kInt64).with_sizes({count()}, "a value for each axis").along(0, 2);
  return where(mask(), column_sums(where(is_named_, column, 0)), size_value(values.emitter(), otherwise));
}

ir::Shape RunTimeAxes::removed_from(const ir::Shape& shape) const {
  if (!count().is_constant() || count().constant() > std::ssize(shape))
    throw bad_input("it needs a fixed number of axes, and at most {}", shape.size());
  const Expr others = mask().cast(DType::kInt64).apply(ir::Sort{std::ssize(shape) - count()});
  return read_sizes(shape_value(is_named_.emitter(), shape).gather(0, others));
}

ir::Shape RunTimeAxes::inserted_into(const ir::Shape& shape) const {
  ir::Shape sizes = shape;
  sizes.insert(sizes.begin(), 1);
  const Expr others_so_far = (!mask()).cast(DType::kInt64).apply(ir::Cumulate{});
  return read_sizes(shape_value(is_named_.emitter(), sizes).gather(0, where(mask(), 0, others_so_far)));
}

Expr on_axis(const Expr& axis, int rank, int count, const std::function<Expr(int64_t axis)>& apply) {
  Emitter& emitter = axis.emitter();
  const ir::Dim chosen = read_sizes(from_start(axis, rank).reshape({})).front();
  if (count < 1) throw bad_input("it needs an axis to work along, but its input has none");
  emitter.require(ir::Guard::Relation::kAtMost, chosen, count - 1, "an axis in range");
  if (chosen.is_constant()) return apply(chosen.constant());
  ir::Extents axes;
  std::exception_ptr failure;
  for (int64_t each = 0; each < count; ++each) {
    const Emitter::Mark start = emitter.mark();
    try {
      emitter.nest([&] { apply(each); });
      axes.push_back(each);
    } catch (const Error& error) {
      failure = std::current_exception();
      emitter.require(ir::Guard::Relation::kAtMost, 1, max(chosen - each, each - chosen),
                      fmt::format("another axis than {} ({})", each, error.what()));
    }
    emitter.roll_back(start);
  }
  if (axes.empty()) std::rethrow_exception(failure);
  return choose_among(axes, size_value(emitter, chosen), apply);
}

}  // namespace tenon::onnx
