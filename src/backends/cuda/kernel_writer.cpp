#include "backends/cuda/kernel_writer.h"

#include <algorithm>

#include "base/archive.h"
#include "base/format.h"

namespace tenon::backends::cuda {

Kernel KernelSource::with_code(Bytes code) const { return {std::move(code), to_archive(launch).structure}; }

std::string type_name(DType type) { return std::string(type == DType::kFp8E4M3Fn ? "e4m3" : name_of(type)); }

void KernelWriter::include(std::string_view kernel_template) {
  includes_ += fmt::format("#include \"{}\"\n", kernel_template);
}

std::string KernelWriter::argument(const std::string& type, const std::string& name, Argument value) {
  if (std::ranges::count(names_, name) == 0) {
    members_ += fmt::format("  {} {};\n", type, name);
    names_.push_back(name);
    arguments_.push_back(std::move(value));
  }
  return "a." + name;
}

std::string KernelWriter::pointer(int operand) {
  if (stage_) operand = task_.operand_of(*stage_, operand).value();
  const bool is_output = operand + 1 == std::ssize(task_.operands);
  return argument(fmt::format("{}{}*", is_output ? "" : "const ", type_name(task_.operands[operand].dtype)),
                  fmt::format("operand{}", operand), argument::Pointer{operand});
}

std::string KernelWriter::size(const ir::Dim& value, bool is_wide) {
  if (value.is_constant()) {
    return is_wide ? fmt::format("{}ll", value.constant())
                   : fmt::to_string(static_cast<int32_t>(value.constant()));
  }
  const argument::Integer wanted{value, is_wide ? 8 : 4};
  const auto known = std::ranges::find_if(arguments_, [&](const Argument& candidate) {
    const auto* integer = std::get_if<argument::Integer>(&candidate);
    return integer != nullptr && integer->fields() == wanted.fields();
  });
  return argument(is_wide ? "int64" : "int32", fmt::format("size{}", known - arguments_.begin()), wanted);
}

std::string KernelWriter::sizes(std::span<const ir::Dim> values) {
  std::vector<std::string> texts;
  for (const ir::Dim& value : values) texts.push_back(size(value));
  return fmt::format("{}", fmt::join(texts, ", "));
}

KernelSource KernelWriter::finish(Launch launch, LaunchBounds bounds, const std::string& body) && {
  launch.function = "tenon_" + launch.function;
  // The runtime leaves prefetching to products.
  const std::string prologue =
      task_.multiply_adds() == 0
          ? ""
          : fmt::format("  prefetch({});\n", argument("Prefetch", "later_constants", argument::Prefetch{}));
  launch.arguments = std::move(arguments_);
  std::string text = fmt::format(
      R"(using Index = {index};
{includes}
struct Arguments {{
{members}}};

{declarations}extern "C" __global__ void __launch_bounds__({threads}, {residents}) {cluster}
{function}(GRID_CONSTANT const Arguments a) {{
{body}}}
)",
      fmt::arg("index", task_.wide_indices ? "unsigned long long" : "unsigned"),
      fmt::arg("includes", includes_), fmt::arg("members", members_), fmt::arg("declarations", declarations_),
      fmt::arg("threads", launch.threads), fmt::arg("residents", bounds.residents),
      fmt::arg("cluster",
               bounds.cluster > 1 ? fmt::format("__cluster_dims__({}, 1, 1)", bounds.cluster) : ""),
      fmt::arg("function", launch.function), fmt::arg("body", prologue + body));
  return {std::move(text), std::move(launch)};
}

}  // namespace tenon::backends::cuda
