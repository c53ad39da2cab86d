#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/backend.h"
#include "backends/cuda/launch.h"

namespace tenon::backends::cuda {

// No text of a model ever enters it: only numbers, names that Tenon makes up, and a custom operator's source.
struct KernelSource {
  std::string text;
  Launch launch;

  Kernel with_code(Bytes code) const;
};

// What the compiler must know of a launch.
struct LaunchBounds {
  int residents = 1;  // Blocks that must fit the registers of one multiprocessor.
  int cluster = 1;
};

// The name of a type in kernels/types.cuh.
std::string type_name(DType type);

// Puts a kernel's source together, with its arguments. Each function that returns an expression adds the
// arguments that it needs to a struct, which kernel code knows as `a`.
class KernelWriter {
 public:
  explicit KernelWriter(const ir::Task& task) : task_(task) {}

  // In a chain: the stage that was entered last. Operands are numbered as it does.
  const ir::Task& task() const { return stage_ ? task_.stages[*stage_] : task_; }
  void enter_stage(int stage) { stage_ = stage; }
  bool passes_result_on() const { return stage_ && *stage_ + 1 < std::ssize(task_.stages); }

  void include(std::string_view kernel_template);
  // Places text before the kernel's function.
  void declare(const std::string& text) { declarations_ += text + "\n"; }

  std::string argument(const std::string& type, const std::string& name, Argument value);
  std::string pointer(int operand);

  // A formula without variables, as a signed number: a literal if it is static.
  std::string size(const ir::Dim& value) { return size(value, task_.wide_indices); }
  std::string size(const ir::Dim& value, bool is_wide);
  // Several, with commas between them.
  std::string sizes(std::span<const ir::Dim> values);
  std::string direction() { return argument("Direction", "direction", argument::Direction{}); }
  // A number that stays an argument, so that kernels which differ only in it share their code.
  std::string setting(const std::string& name, int value) {
    return argument("int", name, argument::Integer{value});
  }

  // `launch` lacks only its arguments.
  KernelSource finish(Launch launch, LaunchBounds bounds, const std::string& body) &&;

 private:
  const ir::Task& task_;
  std::optional<int> stage_;
  std::string includes_, members_, declarations_;
  std::vector<std::string> names_;
  std::vector<Argument> arguments_;
};

}  // namespace tenon::backends::cuda
