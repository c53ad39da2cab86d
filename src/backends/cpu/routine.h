#pragma once

#include <memory>

#include "backends/backend.h"
#include "backends/cpu/workers.h"

namespace tenon::backends::cpu {

// A task prepared for one shape. It never changes, so streams may share it.
class Routine {
 public:
  virtual ~Routine() = default;

  virtual ScratchSize scratch_size() const = 0;
  // The workers have reserved scratch_size().
  virtual void run(const Call& call, Workers& workers) const = 0;
};

enum class Method : uint8_t {
  kPlain,          // Any task.
  kProduct,        // Conv and MatMul. Packs the weights on each run.
  kPackedProduct,  // The same, with weights that were packed by the build.
  kChannelwise,    // Depthwise Conv, and Pool.
  kRecurrence,     // Packs the weights on each run.
  kPackedRecurrence,
};

// What Kernel::launch holds.
struct Recipe {
  ir::Task task;
  Method method = Method::kPlain;
  TENON_FIELDS(task, method)
};

std::unique_ptr<Routine> prepare(const Recipe& recipe, const ir::Bindings& bindings);

}  // namespace tenon::backends::cpu
