#include "import/onnx/ports.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"

namespace tenon::onnx {
namespace {

std::vector<std::string> tensor_names(const std::string& name, const Form& form) {
  std::vector<std::string> names{name};
  if (form.sequence) names.push_back(name + ":shapes");
  if (form.is_optional) names.push_back(name + ":present");
  return names;
}

using AxisRange = std::array<int64_t, 3>;

class InputWriter {
 public:
  InputWriter(Emitter& emitter, const std::vector<ModelPort>& ports, const InputRanges& ranges)
      : emitter_(emitter), ranges_(ranges) {
    for (const ModelPort& port : ports) {
      for (const ModelSize& size : port.type.shape.value_or(std::vector<ModelSize>())) {
        if (const auto* name = std::get_if<std::string>(&size)) names_in_model_.insert(*name);
      }
    }
  }

  Item add(const ModelPort& port) {
    const ModelType& type = port.type;
    if (!type.dtype) throw bad_input("expected an element type, but found none");
    const Form form = form_of(type);
    const std::vector<std::string> names = tensor_names(port.name, form);
    Exprs tensors;
    if (form.sequence) {
      tensors = {add_tensor(names[0], *type.dtype, {{""}}),
                 add_tensor(names[1], DType::kInt64, {{"", Sequence::kMaxRank}})};
    } else {
      tensors = {add_tensor(names[0], *type.dtype, type.shape)};
    }
    if (form.is_optional) tensors.push_back(add_tensor(names.back(), DType::kBool, std::vector<ModelSize>()));
    if (form.sequence && form.sequence->sizes) require_rank(port.name, tensors[1], *form.sequence->sizes);
    return from_tensors(tensors, {form}).front();
  }

 private:
  static Form form_of(const ModelType& type) {
    Form form{.is_optional = type.is_optional};
    if (type.is_sequence) form.sequence.emplace();
    // Exporters write no sizes for elements that they know nothing of.
    if (type.is_sequence && type.shape && !type.shape->empty())
      form.sequence->sizes.emplace(type.shape->size());
    return form;
  }

  void require_rank(const std::string& name, const Expr& table, const Sequence::Sizes& sizes) {
    emitter_.begin_layer({name, "Input"}, fmt::format("input '{}'", name));
    const Expr is_axis = iota(emitter_, Sequence::kMaxRank) < static_cast<double>(sizes.size());
    require_all(where(is_axis, table >= 0.0, equal(table, -1.0)),
                fmt::format("elements of rank {}", sizes.size()));
  }

  Expr add_tensor(const std::string& name, DType dtype, const std::optional<std::vector<ModelSize>>& sizes) {
    ir::Shape shape;
    const auto given = ranges_.find(name);
    const bool is_fixed = given != ranges_.end() && given->second.min == given->second.max;
    if (is_fixed && (!sizes || emitter_.assuming() == Assuming::kNothing)) {
      const auto fits = [](const ModelSize& size, int64_t extent) {
        return std::holds_alternative<std::string>(size) || std::get<int64_t>(size) == extent;
      };
      if (sizes && !std::ranges::equal(*sizes, given->second.min, fits))
        throw bad_input("the shape {} differs from the fixed sizes in the model",
                        bracketed(given->second.min));
      shape = ir::to_shape(given->second.min);
    } else if (sizes) {
      for (const ModelSize& size : *sizes) shape.push_back(to_dim(name, size, shape));
    } else if (given != ranges_.end()) {
      while (shape.size() < given->second.min.size()) shape.push_back(to_dim(name, "", shape));
    } else {
      throw bad_input("expected a shape, if only of dynamic sizes, but found none; give one when building");
    }
    return {emitter_, emitter_.graph().add_input(name, {dtype, shape})};
  }

  // Inputs share the size that a name stands for. Within one input a name often repeats by accident, as in
  // [N, 3, N, N], so there each use is a symbol of its own.
  ir::Dim to_dim(const std::string& input, const ModelSize& size, const ir::Shape& before) {
    if (const auto* fixed = std::get_if<int64_t>(&size)) return *fixed;
    ir::Graph& graph = emitter_.graph();
    std::string name = std::get<std::string>(size);
    if (name.empty()) {
      name = fmt::format("{}_dim{}", input, before.size());
      while (names_in_model_.contains(name)) name += '_';
    }
    const std::optional<AxisRange> range = range_of(input, before.size());
    for (int number = 0; number < std::ssize(graph.symbols); ++number) {
      ir::Dim symbol = ir::Dim::symbol(number);
      if (graph.symbols[number] != name || std::ranges::count(before, symbol) > 0) continue;
      if (!range || symbol_ranges_.try_emplace(number, *range).first->second == *range) return symbol;
    }
    if (range) symbol_ranges_[static_cast<int>(graph.symbols.size())] = *range;
    return graph.add_symbol(name);
  }

  std::optional<AxisRange> range_of(const std::string& input, size_t axis) const {
    const auto given = ranges_.find(input);
    if (given == ranges_.end()) return std::nullopt;
    const auto& [min, opt, max] = given->second;
    if (axis >= std::min({min.size(), opt.size(), max.size()})) return std::nullopt;
    return AxisRange{min[axis], opt[axis], max[axis]};
  }

  Emitter& emitter_;
  const InputRanges& ranges_;
  std::map<int, AxisRange> symbol_ranges_;
  std::set<std::string> names_in_model_;
};

}  // namespace

Items add_inputs(Emitter& emitter, const std::vector<ModelPort>& ports, const InputRanges& ranges) {
  InputWriter writer(emitter, ports, ranges);
  Items items;
  for (const ModelPort& port : ports)
    items.push_back(with_context(fmt::format("input '{}'", port.name), [&] { return writer.add(port); }));
  return items;
}

void add_outputs(Emitter& emitter, const std::vector<ModelPort>& ports, const Items& items) {
  const Forms forms = forms_of(items, emitter.mark());
  for (size_t i = 0; i < items.size(); ++i) {
    const std::vector<std::string> names = tensor_names(ports[i].name, forms[i]);
    const Exprs tensors = to_tensors(std::span(&items[i], 1), {forms[i]});
    for (size_t part = 0; part < names.size(); ++part)
      emitter.graph().add_output(names[part], tensors[part].value());
  }
}

}  // namespace tenon::onnx
