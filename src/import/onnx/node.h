#pragma once

#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "import/onnx/item.h"
#include "import/onnx/model.h"

namespace tenon::onnx {

class Scope;

// What an importer sees of an ONNX node. It notes which inputs and attributes are read, so that none can be
// passed over in silence.
class Node {
 public:
  Node(const ModelNode& source, int64_t opset, std::vector<std::optional<Item>> inputs, const Scope& scope)
      : source_(source), opset_(opset), inputs_(std::move(inputs)), scope_(scope) {}

  const Scope& scope() const { return scope_; }
  Emitter& emitter() const;
  int64_t opset() const { return opset_; }
  // Up to the last one that has a name.
  int output_count() const;
  int declared_outputs() const { return static_cast<int>(source_.outputs.size()); }
  const std::string& output_name() const { return source_.outputs.front(); }

  int input_count() const { return static_cast<int>(inputs_.size()); }
  // An input of any kind. The functions after these take only tensors.
  Item item(size_t position);
  std::optional<Item> optional_item(size_t position);

  Expr input(size_t position);
  std::optional<Expr> optional_input(size_t position);
  // At least one.
  std::vector<Expr> all_inputs();
  // Throws if it has fewer axes.
  Expr input_of_rank(size_t position, int least_rank);

  // If the input is a vector of a dynamic length, a guard makes that `length`.
  void fix_length(size_t position, int64_t length);
  // Whether it is given, and its contents do not follow from constants.
  bool is_run_time(size_t position);
  // The contents of a small integer input, by read_integers.
  ir::Shape formulas(size_t position);
  // The same by read_sizes, where none may be negative.
  ir::Shape sizes(size_t position);
  // The same for an input of one element.
  ir::Dim size(size_t position);
  // An operator's list of integers that was the attribute `name` until `input_since` made it an input.
  std::optional<ir::Shape> formulas(size_t position, std::string_view name, int64_t input_since);
  // The same, unless is_run_time().
  std::optional<ir::Extents> integers(size_t position, std::string_view name, int64_t input_since);

  // T is one of Attribute's types.
  template <class T>
  std::optional<T> find(std::string_view name);
  template <class T>
  T required(std::string_view name) {
    return present(find<T>(name), name);
  }
  int64_t integer(std::string_view name, int64_t fallback) { return find<int64_t>(name).value_or(fallback); }
  int64_t positive(std::string_view name, std::optional<int64_t> fallback = std::nullopt);
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback ? 1 : 0) != 0; }
  double real(std::string_view name, float fallback) { return find<float>(name).value_or(fallback); }
  // A string attribute that must be one of `choices`. The first is the default.
  std::string choice(std::string_view name, std::initializer_list<std::string_view> choices);
  // For attributes that cannot change what inference gives.
  void ignore(std::initializer_list<std::string_view> names);

  template <class T>
  static T present(std::optional<T> value, std::string_view name) {
    if (!value) missing(name);
    return std::move(*value);
  }

  void require_equal(const ir::Dim& a, const ir::Dim& b, std::string_view need) const {
    emitter().require(ir::Guard::Relation::kEqual, a, b, need);
  }
  void require_at_most(const ir::Dim& a, const ir::Dim& b, std::string_view need) const {
    emitter().require(ir::Guard::Relation::kAtMost, a, b, need);
  }

  // The results of the operator `op`, in the newest opset, for other inputs. It sees this node's attributes,
  // but for those given here.
  std::vector<Expr> run_as(std::string_view op, const std::vector<std::optional<Expr>>& inputs,
                           const std::vector<std::pair<std::string, Attribute>>& attributes = {});

  // Throws if an input or attribute has not been read.
  void check_all_read() const;

 private:
  Expr integer_input(size_t position);
  [[noreturn]] static void missing(std::string_view name);

  const ModelNode& source_;
  int64_t opset_;
  std::vector<std::optional<Item>> inputs_;
  const Scope& scope_;
  std::set<size_t> read_inputs_;
  std::set<std::string, std::less<>> read_attributes_;
};

// An ONNX axis, which counts from the end if it is negative, as an axis of the IR.
int64_t to_axis(int64_t axis, int rank);
// In the order given. Throws if one comes twice.
ir::Extents to_axes(ir::Extents axes, int rank);

// Throws unless `what` has that many entries.
void expect_count(std::string_view what, size_t count, size_t expected);

}  // namespace tenon::onnx
