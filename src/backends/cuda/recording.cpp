#include "backends/cuda/recording.h"

#include "backends/cuda/arguments.h"

namespace tenon::backends::cuda {

BoundCall::BoundCall(const Call& call, const ir::Bindings& bindings, StreamUse use)
    : kernel_(static_cast<const LoadedKernel*>(call.executable)),
      blocks_(kernel_->launch.blocks.evaluate(bindings)),
      arguments_(pack_arguments(kernel_->launch, call, bindings, use)) {}

CUDA_KERNEL_NODE_PARAMS BoundCall::node_parameters() {
  first_argument_ = arguments_.data();
  return {.func = kernel_->function,
          .gridDimX = blocks_,
          .gridDimY = 1,
          .gridDimZ = 1,
          .blockDimX = static_cast<unsigned>(kernel_->launch.threads),
          .blockDimY = 1,
          .blockDimZ = 1,
          .sharedMemBytes = static_cast<unsigned>(kernel_->launch.shared_bytes),
          .kernelParams = &first_argument_};
}

void BoundCall::launch(CUstream stream, bool overlaps) {
  const CUDA_KERNEL_NODE_PARAMS node = node_parameters();
  CUlaunchAttribute overlap{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config{node.gridDimX,       1,      1,        node.blockDimX,    1, 1,
                              node.sharedMemBytes, stream, &overlap, overlaps ? 1U : 0U};
  driver().cuLaunchKernelEx(&config, node.func, node.kernelParams, nullptr);
}

GraphRecording::GraphRecording(const Gpu& gpu, std::span<const Call> calls, ir::Bindings bindings,
                               StreamUse use)
    : gpu_(gpu), bindings_(std::move(bindings)), use_(use) {
  CUgraph graph = nullptr;
  driver().cuGraphCreate(&graph, 0);
  graph_ = own(gpu.context(), graph, driver().cuGraphDestroy);

  CUgraphEdgeData edge{};
  if (gpu.card().has_dependent_launch()) {
    edge.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
    edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
  }
  for (const Call& call : calls) {
    const CUDA_KERNEL_NODE_PARAMS parameters = calls_.emplace_back(call, bindings_, use).node_parameters();
    driver().cuGraphAddKernelNode(&nodes_.emplace_back(), graph, nullptr, 0, &parameters);
    for (const int earlier : call.after) {
      driver().cuGraphAddDependencies_v2(graph, &nodes_[earlier], &nodes_.back(), &edge, 1);
    }
  }
  CUgraphExec instance = nullptr;
  driver().cuGraphInstantiateWithFlags(&instance, graph, 0);
  instance_ = own(gpu.context(), instance, driver().cuGraphExecDestroy);
}

void GraphRecording::update(int position, const Call& call) {
  const ContextScope scope(gpu_.context());
  calls_[position] = BoundCall(call, bindings_, use_);
  const CUDA_KERNEL_NODE_PARAMS parameters = calls_[position].node_parameters();
  driver().cuGraphExecKernelNodeSetParams(instance_.get(), nodes_[position], &parameters);
}

void GraphRecording::replay(CUstream stream) { driver().cuGraphLaunch(instance_.get(), stream); }

void GraphRecording::launch_each(CUstream stream) {
  for (size_t position = 0; position < calls_.size(); ++position) {
    calls_[position].launch(stream, position > 0 && gpu_.card().has_dependent_launch());
  }
}

}  // namespace tenon::backends::cuda
