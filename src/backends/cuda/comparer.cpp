#include "backends/cuda/comparer.h"

#include <algorithm>

#include "backends/cuda/kernel_writer.h"
#include "backends/cuda/nvrtc.h"

namespace tenon::backends::cuda {
namespace {

constexpr int kBlocks = 512;
constexpr int kComparerThreads = 256;

KernelSource write_kernel(DType dtype) {
  const ir::Task task{.operands = {{dtype}, {dtype}, {DType::kFp64}}, .wide_indices = true};
  KernelWriter kernel(task);
  kernel.include("compare.cuh");
  const std::string body = fmt::format("compare<{}>({}, {}, {}, {});\n", kComparerThreads, kernel.pointer(0),
                                       kernel.pointer(1), kernel.size(ir::Dim::symbol(0)), kernel.pointer(2));
  return std::move(kernel).finish({"compare", kBlocks, kComparerThreads}, {}, body);
}

}  // namespace

Comparer::Comparer(Gpu& gpu) : gpu_(gpu), parts_(gpu.allocate(kBlocks * sizeof(Difference))) {}

Difference Comparer::compare(Stream& stream, DType dtype, Address expected, Address actual, int64_t count) {
  std::unique_ptr<Executable>& kernel = kernels_[dtype];
  if (kernel == nullptr) {
    const KernelSource source = write_kernel(dtype);
    kernel = gpu_.load(source.with_code(Bytes(compile_kernel(source.text, gpu_.card()).code)));
  }
  stream.launch({kernel.get(), {expected, actual, parts_.get()}}, {count});
  std::vector<Difference> parts(kBlocks);
  stream.download(std::as_writable_bytes(std::span(parts)), parts_.get());

  Difference total{.count = count};
  for (const Difference& part : parts) {
    total.squared_error += part.squared_error;
    total.squared_expected += part.squared_expected;
    total.largest_error = std::max(total.largest_error, part.largest_error);
    total.largest_expected = std::max(total.largest_expected, part.largest_expected);
    total.mismatches += part.mismatches;
  }
  return total;
}

}  // namespace tenon::backends::cuda
