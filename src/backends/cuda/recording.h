#pragma once

#include <vector>

#include "backends/cuda/device.h"

namespace tenon::backends::cuda {

// All of these need the GPU's context to be current.

// A call with its grid and arguments worked out.
class BoundCall {
 public:
  BoundCall(const Call& call, const ir::Bindings& bindings, StreamUse use);

  // If `overlaps`, it may start while the kernel before it still runs.
  void launch(CUstream stream, bool overlaps);

  // Valid until this object moves.
  CUDA_KERNEL_NODE_PARAMS node_parameters();

 private:
  const LoadedKernel* kernel_;
  unsigned blocks_;
  std::vector<std::byte> arguments_;
  void* first_argument_ = nullptr;
};

// A CUDA graph. Where the card allows, a kernel starts before those that it follows have ended, and waits for
// them itself: see kernels/intrinsics.cuh.
class GraphRecording : public Recording {
 public:
  GraphRecording(const Gpu& gpu, std::span<const Call> calls, ir::Bindings bindings, StreamUse use);

  void update(int position, const Call& call) override;

  void replay(CUstream stream);
  // For a stream that is being captured, which cannot take a graph.
  void launch_each(CUstream stream);

 private:
  const Gpu& gpu_;
  ir::Bindings bindings_;
  StreamUse use_;
  std::vector<BoundCall> calls_;
  std::vector<CUgraphNode> nodes_;
  Owned<CUgraph> graph_;
  Owned<CUgraphExec> instance_;
};

}  // namespace tenon::backends::cuda
