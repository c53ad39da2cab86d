#include "runtime/arguments.h"

#include <algorithm>

#include "base/error.h"

namespace tenon::runtime {
namespace {

void check_type(std::string_view role, const PlanPort& port, const Array& array) {
  if (array.type == port.type.dtype) return;
  throw bad_input("{} '{}': expected the type {}, found {}", role, port.name, port.type.dtype, array.type);
}

void check_memory(std::string_view role, const PlanPort& port, const Array& array, const Program& program) {
  if (array.memory == Memory::kCuda && program.device().info().memory != Memory::kCuda) {
    throw bad_input("{} '{}': expected host memory, since the engine runs on the CPU, found GPU memory", role,
                    port.name);
  }
  if (array.data == nullptr && array.bytes() > 0) {
    throw bad_input("{} '{}': expected {} bytes, found a null pointer", role, port.name, array.bytes());
  }
}

}  // namespace

void order_inputs(const Plan& plan, const NamedArrays& inputs, std::vector<const Array*>& ordered) {
  ordered.clear();
  for (const PlanPort& port : plan.inputs) {
    const auto found = inputs.find(port.name);
    if (found == inputs.end()) break;
    ordered.push_back(&found->second);
  }
  if (ordered.size() != plan.inputs.size() || inputs.size() != plan.inputs.size()) {
    // A misspelt name is both unknown and missing, and the first makes the better message.
    std::vector<std::string> given;
    for (const auto& [name, array] : inputs) {
      given.push_back(fmt::format("'{}'", plan.inputs[find_input(plan, name)].name));
    }
    const PlanPort& missing = plan.inputs[ordered.size()];
    throw bad_input("input '{}' is missing: expected {}, found {}{}", missing.name,
                    missing.type.to_string(plan.symbol_names()), given.empty() ? "no inputs" : "only ",
                    fmt::join(given, ", "));
  }
  for (size_t i = 0; i < ordered.size(); ++i) check_type("input", plan.inputs[i], *ordered[i]);
}

void check_input_memory(const Program& program, std::span<const Array* const> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i)
    check_memory("input", program.plan().inputs[i], *inputs[i], program);
}

void check_outputs(const Program& program, std::span<const ir::Extents> shapes,
                   std::span<const Array> outputs) {
  const std::vector<PlanPort>& ports = program.plan().outputs;
  if (outputs.size() != ports.size()) {
    throw bad_input("expected an array for each of the model's {} outputs, found {}", ports.size(),
                    outputs.size());
  }
  for (size_t i = 0; i < ports.size(); ++i) {
    check_type("output", ports[i], outputs[i]);
    if (outputs[i].shape != shapes[i]) {
      throw bad_input("output '{}': expected the shape {}, found {}", ports[i].name, bracketed(shapes[i]),
                      bracketed(outputs[i].shape));
    }
    check_memory("output", ports[i], outputs[i], program);
    for (size_t other = 0; other < i; ++other) {
      if (overlap(outputs[i], outputs[other])) {
        throw bad_input("output '{}': expected memory of its own, found that it overlaps output '{}'",
                        ports[i].name, ports[other].name);
      }
    }
  }
}

bool overlap(const Array& a, const Array& b) {
  const auto a_start = reinterpret_cast<uintptr_t>(a.data);
  const auto b_start = reinterpret_cast<uintptr_t>(b.data);
  return a.memory == b.memory &&
         std::max(a_start, b_start) < std::min(a_start + a.bytes(), b_start + b.bytes());
}

}  // namespace tenon::runtime
