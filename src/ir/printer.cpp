#include "base/format.h"
#include "ir/graph.h"

namespace tenon::ir {
namespace {

template <HasFields T>
void list_attributes(const T& object, std::vector<std::string>& attributes) {
  for_each_field(object, [&]<class Member>(std::string_view name, const Member& member) {
    if constexpr (HasFields<Member>) {
      list_attributes(member, attributes);
    } else if constexpr (std::is_same_v<Member, Shape> || std::is_same_v<Member, Extents>) {
      attributes.push_back(fmt::format("{}={}", name, bracketed(member)));
    } else if (const std::string text = fmt::format("{}", member); !text.empty()) {
      attributes.push_back(fmt::format("{}={}", name, text));
    }
  });
}

std::string list_values(std::span<const Value> values) {
  std::vector<std::string> names;
  for (const Value value : values) names.push_back(fmt::format("%{}", value.number));
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

std::string print(const Graph& graph) {
  std::string text;
  for (const Port& input : graph.inputs()) {
    text += fmt::format("%{}: {} = input '{}'\n", input.value.number, graph.type(input.value), input.name);
  }
  for (const Node& node : graph.nodes()) {
    std::vector<std::string> attributes{""};
    std::visit([&](const auto& op) { list_attributes(op, attributes); }, node.op);
    text += fmt::format("{}: {} = {}({}){}\n", list_values(node.outputs),
                        fmt::join(graph.types(node.outputs), ", "), op_name(node.op),
                        list_values(node.inputs), fmt::join(attributes, " "));
  }
  for (const Port& output : graph.outputs())
    text += fmt::format("output '{}' = %{}\n", output.name, output.value.number);
  return text;
}

}  // namespace tenon::ir
