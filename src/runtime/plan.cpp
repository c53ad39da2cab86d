#include "runtime/plan.h"

#include <algorithm>

#include "base/error.h"

namespace tenon::runtime {
namespace {

// Gives each symbol the size of the first input axis that it names, and holds all other axes to that.
class ShapeBinder {
 public:
  ShapeBinder(const Plan& plan, std::span<const ir::Extents> shapes)
      : plan_(plan), shapes_(shapes), bindings_(plan.symbols.size()), givers_(plan.symbols.size(), -1) {}

  ir::Bindings bind() && {
    for (int input = 0; input < std::ssize(shapes_); ++input) read_symbols(input);
    for (int input = 0; input < std::ssize(shapes_); ++input) check_sizes(input);
    try {
      for (const ir::Guard& guard : plan_.guards) guard.check(bindings_);
    } catch (const Error& error) {
      throw bad_input("{}: {}", dynamic_inputs(), error.what());
    }
    return std::move(bindings_);
  }

 private:
  void read_symbols(int input) {
    const ir::Shape& expected = plan_.inputs[input].type.shape;
    const ir::Extents& found = shapes_[input];
    if (found.size() != expected.size()) {
      throw mismatch(input, fmt::format("the rank must be {}, not {}", expected.size(), found.size()));
    }
    for (size_t axis = 0; axis < found.size(); ++axis) {
      const int number = symbol_number(expected[axis]);
      if (number < 0 || givers_[number] >= 0) continue;
      const Symbol& symbol = plan_.symbols[number];
      if (found[axis] < symbol.min) {
        throw mismatch(input, fmt::format("{} must be at least {}", symbol.name, symbol.min));
      }
      if (symbol.max && found[axis] > *symbol.max) {
        throw mismatch(input, fmt::format("{} must be at most {}", symbol.name, *symbol.max));
      }
      bindings_[number] = found[axis];
      givers_[number] = input;
    }
  }

  void check_sizes(int input) const {
    const ir::Shape& expected = plan_.inputs[input].type.shape;
    for (size_t axis = 0; axis < expected.size(); ++axis) {
      const int64_t size = expected[axis].evaluate(bindings_);
      if (size == shapes_[input][axis]) continue;
      const int number = symbol_number(expected[axis]);
      const std::string origin =
          number < 0 ? "" : fmt::format(", as in input '{}'", plan_.inputs[givers_[number]].name);
      throw mismatch(input, fmt::format("axis {} must be {}{}", axis, size, origin));
    }
  }

  // -1 unless the size is a symbol by itself.
  static int symbol_number(const ir::Dim& size) {
    if (size.is_constant()) return -1;
    const int number = size.terms().front().factors.front().number;
    return size == ir::Dim::symbol(number) ? number : -1;
  }

  Error mismatch(int input, const std::string& rule) const {
    const PlanPort& port = plan_.inputs[input];
    const std::vector<std::string> names = plan_.symbol_names();
    std::vector<std::string> sizes;
    for (const ir::Dim& size : port.type.shape) sizes.push_back(size.to_string(names));
    return bad_input("input '{}': expected the shape {}, found {}: {}", port.name, bracketed(sizes),
                     bracketed(shapes_[input]), rule);
  }

  std::string dynamic_inputs() const {
    std::vector<std::string> parts;
    for (size_t input = 0; input < shapes_.size(); ++input) {
      if (ir::is_static(plan_.inputs[input].type.shape)) continue;
      parts.push_back(
          fmt::format("input '{}' of shape {}", plan_.inputs[input].name, bracketed(shapes_[input])));
    }
    return fmt::format("{}", fmt::join(parts, ", "));
  }

  const Plan& plan_;
  std::span<const ir::Extents> shapes_;
  ir::Bindings bindings_;
  std::vector<int> givers_;  // By symbol: the input that bound it.
};

}  // namespace

int64_t PlanPort::bytes(const ir::Bindings& bindings) const {
  ir::Extents factors = ir::evaluate(type.shape, bindings);
  factors.push_back(size_of(type.dtype));
  return ir::product(factors);
}

ir::Bindings Plan::typical_bindings() const {
  ir::Bindings bindings;
  for (const Symbol& symbol : symbols) bindings.push_back(symbol.typical);
  return bindings;
}

std::vector<std::string> Plan::symbol_names() const {
  std::vector<std::string> names;
  for (const Symbol& symbol : symbols) names.push_back(symbol.name);
  return names;
}

ir::Bindings bind_shapes(const Plan& plan, std::span<const ir::Extents> input_shapes) {
  TENON_ASSERT(input_shapes.size() == plan.inputs.size());
  return ShapeBinder(plan, input_shapes).bind();
}

}  // namespace tenon::runtime
