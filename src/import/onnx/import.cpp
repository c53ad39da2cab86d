#include "import/onnx/import.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "base/overloaded.h"
#include "base/system.h"
#include "import/onnx/operators.h"

namespace tenon::onnx {

const Operator* find_operator(std::string_view name) {
  static const auto kByName = [] {
    std::unordered_map<std::string_view, Operator> table;
    for (const auto family :
{activations, arithmetic, attention, conversions, einsum, gathering, generators, indexing, losses, normalizations, ordering, ort_fusions, products, quantization, randomness, recurrences, reductions, resizing, sampling, scattering, shaping, signals, windows}) {
      for (const Operator& entry : family()) table.emplace(entry.name, entry);
    }
    return table;
  }();
  const auto entry = kByName.find(name);
  return entry == kByName.end() ? nullptr : &entry->second;
}

namespace {

void check_support(const Model& model) {
  if (model.opset < 1 || model.opset > kNewestOpset) {
    throw bad_input("expected an opset from 1 to {}, but found {}", kNewestOpset, model.opset);
  }
  std::map<std::string, std::vector<std::string>> unknown;
  for (const ModelNode& node : model.nodes) {
    if (find_operator(node.op) == nullptr) unknown[node.op].push_back(node.name);
  }
  std::vector<std::string> entries;
  for (const auto& [op, nodes] : unknown) {
    const std::string others = nodes.size() == 1 ? "" : fmt::format(" and {} more", nodes.size() - 1);
    entries.push_back(fmt::format("{} (node '{}'{})", op, nodes.front(), others));
  }
  if (!entries.empty()) throw bad_input("these operators are not supported: {}", fmt::join(entries, ", "));
}

class Importer {
 public:
  explicit Importer(const Model& model) : model_(model) {}

  ir::Graph run() && {
    add_inputs();
    for (const ModelNode& node : model_.nodes) with_context(node.to_string(), [&] { add_node(node); });
    for (const ModelOutput& output : model_.outputs) add_output(output);
    ir::verify(graph());
    return std::move(graph());
  }

 private:
  ir::Graph& graph() { return emitter_.graph(); }

  ir::Dim symbol_named(const std::string& name) {
    const auto known = std::ranges::find(graph().symbols, name);
    if (known == graph().symbols.end()) return graph().add_symbol(name);
    return ir::Dim::symbol(static_cast<int>(known - graph().symbols.begin()));
  }

  // For a dynamic size that has no name. It differs from all that the model uses.
  std::string fresh_name(const ModelInput& input, size_t axis) const {
    std::string name = fmt::format("{}_dim{}", input.name, axis);
    const auto uses_name = [&](const ModelInput& other) {
      return std::ranges::count(other.shape, std::variant<int64_t, std::string>(name)) > 0;
    };
    while (std::ranges::any_of(model_.inputs, uses_name)) name += '_';
    return name;
  }

  void add_inputs() {
    for (const ModelInput& input : model_.inputs) {
      ir::TensorType type{input.dtype};
      for (const auto& size : input.shape) {
        if (const auto* name = std::get_if<std::string>(&size)) {
          type.shape.push_back(symbol_named(name->empty() ? fresh_name(input, type.shape.size()) : *name));
        } else {
          type.shape.emplace_back(std::get<int64_t>(size));
        }
      }
      values_[input.name] = graph().add_input(input.name, std::move(type));
    }
  }

  // An initializer enters the graph when it is first read.
  Expr tensor_named(const std::string& name) {
    const auto [entry, is_new] = values_.try_emplace(name);
    if (is_new) entry->second = emitter_.add(ir::Constant{model_.initializers.at(name), name});
    return {emitter_, entry->second};
  }

  // A float constant counts as parameters of the first layer that reads it.
  void count_parameters(const Expr& input) {
    const ir::Tensor* weights = graph().constant(input.value());
    if (weights != nullptr && is_float(weights->dtype()) && counted_.insert(input.value().number).second) {
      graph().layers.back().parameters += weights->size();
    }
  }

  std::vector<Expr> import(const ModelNode& source, std::vector<std::optional<Expr>> inputs) {
    const Operator& entry = *find_operator(source.op);
    const bool widens = entry.arithmetic == Arithmetic::kWide && !inputs.empty() && inputs[0];
    const DType dtype = widens ? inputs[0]->dtype() : DType::kFp32;
    for (std::optional<Expr>& input : inputs) {
      if (widens && input) input = input->cast(ir::compute_type(input->dtype()));
    }
    Node node(source, model_.opset, std::move(inputs), emitter_);
    std::vector<Expr> results =
        std::visit(Overloaded{[&](Operator::OneResult import) { return std::vector{import(node)}; },
                              [&](Operator::SeveralResults import) { return import(node); }},
                   entry.import);
    node.check_all_read();
    if (node.output_count() > std::ssize(results)) {
      throw bad_input("only {} of its outputs can be computed, but it has {}", results.size(),
                      node.output_count());
    }
    if (widens) results[0] = results[0].cast(dtype);
    return results;
  }

  void add_node(const ModelNode& source) {
    if (source.outputs.empty()) throw bad_input("it needs an output, but has none");
    emitter_.begin_layer({source.name, source.op}, source.to_string());
    std::vector<std::optional<Expr>> inputs;
    for (const std::string& name : source.inputs) {
      inputs.push_back(name.empty() ? std::nullopt : std::optional(tensor_named(name)));
      if (inputs.back()) count_parameters(*inputs.back());
    }
    const std::vector<Expr> results = import(source, std::move(inputs));
    graph().layers.back().shape = results.front().shape();
    for (size_t position = 0; position < source.outputs.size(); ++position) {
      if (!source.outputs[position].empty()) values_[source.outputs[position]] = results[position].value();
    }
  }

  void add_output(const ModelOutput& output) {
    const Expr result = tensor_named(output.name);
    if (output.dtype && *output.dtype != result.dtype()) {
      throw bad_input("output '{}' is declared as {}, but the graph gives {}", output.name, *output.dtype,
                      result);
    }
    graph().add_output(output.name, result.value());
  }

  const Model& model_;
  Emitter emitter_;
  std::unordered_map<std::string, ir::Value> values_;
  std::unordered_set<int> counted_;
};

}  // namespace

ir::Graph import_model(const std::filesystem::path& path) {
  const Bytes file = map_file(path);
  return with_context(path.string(), [&] {
    Model model = read_model(file, path);
    check_support(model);
    sort_nodes(model);
    return Importer(model).run();
  });
}

}  // namespace tenon::onnx
