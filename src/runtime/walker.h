#pragma once

#include <limits>
#include <list>
#include <map>
#include <optional>
#include <vector>

#include "runtime/result_pool.h"
#include "runtime/shaped_program.h"

namespace tenon::runtime {

// A dense tensor that never changes: on the device, on the host, or on both.
struct Held {
  DType dtype = DType::kFp32;
  ir::Extents shape;
  backends::Buffer memory;
  std::optional<ir::Tensor> host;

  static Held on_host(const ir::Tensor& tensor) { return {tensor.dtype(), tensor.shape(), nullptr, tensor}; }
  int64_t bytes() const;
};

// Carries out the script of a program that needs the host, for one thread at a time. Tensors stay on the
// device, in pooled buffers, and only sizes and conditions are downloaded. It stays usable after an error.
class Walker {
 public:
  // A part's least recently used recording beyond these is forgotten.
  static constexpr size_t kRememberedShapes = 256;

  // The program and the stream must outlive it. A run that takes more trips than `max_trips` is an error.
  Walker(const Program& program, backends::Stream& stream,
         int64_t max_trips = std::numeric_limits<int64_t>::max());
  Walker(const Walker&) = delete;
  Walker& operator=(const Walker&) = delete;
  ~Walker();

  // `bindings` suit the inputs. The outputs may share memory with the inputs and with each other, and may
  // still be being written.
  std::vector<Held> run(std::vector<Held> inputs, const ir::Bindings& bindings);

  // These bring the tensor there if it is not there yet.
  backends::Address address_of(Held& tensor);
  const ir::Tensor& contents_of(Held& tensor);
  // Makes sure that it lies in a buffer of the pool, not in memory that is borrowed.
  void detach(Held& tensor);

  int64_t allocations() const { return pool_.allocations(); }

 private:
  using Tensors = std::vector<Held>;

  struct PartState {
    std::list<ShapedProgram> shapes;  // The most recently used first.
    Frame frame;
  };

  // The values that one output of a loop's body has had, end to end.
  struct Stack {
    Held all;  // Its first size counts them.
    int64_t capacity = 0;
  };

  Tensors run(const Block& block, Tensors slots);
  Tensors perform(const RunPart& work, Tensors& inputs);
  Tensors perform(const CheckGuards& work, Tensors& inputs);
  Tensors perform(const Branch& work, Tensors& inputs);
  Tensors perform(const Repeat& work, Tensors& inputs);
  Tensors perform(const ir::Constant& work, Tensors& inputs);
  Tensors perform(const ir::Sizes& work, Tensors& inputs);
  Tensors perform(const ir::BindSizes& work, Tensors& inputs);
  Tensors perform(const ir::Result& work, Tensors& inputs);

  ShapedProgram& select(int part);
  void push(Stack& stack, Held& tensor);
  int64_t scalar(Held& tensor) { return contents_of(tensor).to_vector<int64_t>().front(); }
  void check_faults();

  const Program& program_;
  const std::vector<Block>& blocks_;
  backends::Stream& stream_;
  int64_t max_trips_;
  ResultPool pool_;
  std::vector<PartState> parts_;
  std::map<const ir::Constant*, Held> constants_;
  backends::Buffer fault_words_;  // One for each part.

  // Of the current run.
  ir::Bindings bindings_;
  int64_t trips_ = 0;
  bool may_have_faulted_ = false;
};

}  // namespace tenon::runtime
