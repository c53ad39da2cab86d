#pragma once

#include <list>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "runtime/arguments.h"
#include "runtime/result_pool.h"
#include "runtime/shaped_program.h"
#include "runtime/walker.h"

namespace tenon::runtime {

// Runs a program on a caller's arrays, for one thread at a time. Aligned arrays that the device reaches are
// used in place, and others pass through staging buffers. Those and the arena only grow, so a shape that it
// has seen allocates nothing. It stays usable after any error in the arrays.
class Executor {
 public:
  // The least recently used shape beyond these is forgotten, and recorded again if it returns.
  static constexpr size_t kRememberedShapes = 64;

  explicit Executor(std::shared_ptr<const Program> program);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  // Waits, and returns arrays that no later run touches while they are held. With GPU arrays it works on
  // CUDA's legacy default stream. So it follows the work, on that and every blocking stream, that makes its
  // inputs or still reads an earlier result whose memory it takes over. Or it works on the given stream.
  std::vector<Array> run(const NamedArrays& inputs, void* cuda_stream = nullptr);

  // Waits only if an array is on the host, or if the plan checks indices or needs the host. Under capture it
  // leaves indices to check_replays.
  void enqueue(const NamedArrays& inputs, std::span<const Array> outputs, void* cuda_stream);

  // Throws if an index was out of range in a finished replay of a captured run. Each run that is not captured
  // begins with this, and the destructor warns.
  void check_replays();

  // If so, a caller's graph may use its memory for as long as it lives, and it frees none of that.
  bool has_been_captured() const { return !captured_shapes_.empty(); }

  // This and enqueue throw if a shape depends on data.
  std::vector<ir::Extents> output_shapes(const NamedArrays& inputs);

  // Of the arena, the staging buffers, the fault word and a script's tensors. Results are the caller's.
  int64_t allocations() const { return allocations_ + (walker_ ? walker_->allocations() : 0); }

 private:
  struct Scratch {
    backends::Buffer buffer;
    int64_t capacity = 0;
    bool is_captured = false;
  };

  ir::Bindings bind_inputs() const;
  Array new_result(DType dtype, ir::Extents shape, Memory memory);
  std::vector<Held> walk();
  void deliver(const Array& output, backends::Address from);
  ShapedProgram& select();
  void execute(ShapedProgram& shaped, std::span<const Array> outputs);
  backends::Address reserve(Scratch& scratch, int64_t bytes);
  bool is_usable_in_place(const Array& array) const;
  bool has_input_in(Memory memory) const;

  std::shared_ptr<const Program> program_;
  Memory device_memory_;
  std::unique_ptr<backends::Stream> stream_;
  ResultPool results_;
  std::optional<ResultPool> shared_results_;  // For the host, if the device shares its memory.
  Scratch arena_;
  std::vector<Scratch> input_staging_, output_staging_;
  backends::Buffer fault_word_;
  bool has_captured_lookups_ = false;
  std::set<const ShapedProgram*> captured_shapes_;  // They own the workspaces of libraries.
  std::vector<backends::Buffer> outgrown_;          // Scratch that a graph still uses.
  int64_t allocations_ = 1;
  std::list<ShapedProgram> shapes_;  // The most recently used first.
  std::optional<Walker> walker_;     // If the program needs the host.

  // Of the current run; members so that a run does not allocate them.
  std::vector<const Array*> inputs_;
  Frame frame_;
};

}  // namespace tenon::runtime
