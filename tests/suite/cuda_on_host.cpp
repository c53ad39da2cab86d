// A back end that runs the GPU's generated region kernels, the one that picks boxes, and the portable ones
// for codes on the host, one thread after another, so that a machine without a GPU tests them. The CPU's
// plain tactic comes first, and is what they are compared with.

#include <cstdlib>
#include <fstream>

#include "backends/cpu/cpu.h"
#include "backends/cuda/arguments.h"
#include "backends/cuda/kernel_templates.h"
#include "backends/cuda/recipe.h"
#include "base/archive.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/system.h"
#include "suite/host_block.h"
#include "suite/host_mma.h"
#include "suite/suite.h"
#include "support/scratch_folder.h"

namespace tenon::test {
namespace {

using namespace backends;  // NOLINT(google-build-using-namespace)

constexpr std::string_view kBuiltIns = R"(
#include <math.h>
#include <string.h>
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
struct alignas(8) uint2 { unsigned words[2]; };
struct alignas(16) uint4 { unsigned words[4]; };
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned picks) {
  const unsigned long long bytes = low | (unsigned long long)high << 32;
  unsigned word = 0;
  for (int byte = 0; byte < 4; ++byte) word |= (bytes >> 8 * (picks >> 4 * byte & 7) & 255) << 8 * byte;
  return word;
}
static struct { unsigned x; } blockIdx, threadIdx, blockDim, gridDim;
)";

constexpr std::string_view kIntrinsics = R"(
#include "types.cuh"
#define GRID_CONSTANT
INLINE void let_later_steps_start() {}
INLINE void wait_for_earlier_steps() {}
struct alignas(16) Prefetch { const char* first; uint64 bytes; };
INLINE void prefetch(const Prefetch&) {}
INLINE float widen(fp16 value) { return bit_cast<_Float16>(value); }
INLINE fp16 round_to_fp16(float value) { return bit_cast<fp16>(_Float16(value)); }
template <class T> INLINE uint32 round_pair(float low, float high) {
  const auto bits = [](float value) -> uint32 { return kIsSame<T, fp16> ? round_to_fp16(value).bits : round_to_bf16(value).bits; };
  return bits(low) | bits(high) << 16;
}
INLINE float quick_exp2(float a) { return exp2f(a); }
INLINE float quick_reciprocal(float a) { return 1 / a; }
INLINE float quick_div(float a, float b) { return a / b; }
template <class Word> INLINE Word read_constant(const Word* address) { return *address; }
)";

constexpr std::string_view kLauncher = R"(
extern "C" void launch(const Arguments* a, unsigned blocks, unsigned threads) {
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) tenon_region(*a);
  }
}
)";

class HostCompiler : public Compiler {
 public:
  HostCompiler() {
    for (const cuda::KernelTemplate& file : cuda::kernel_templates()) write(file.name, file.text);
    write("intrinsics.cuh", kIntrinsics);
    write("mma.cuh", kHostMma);
    write("built_ins.h", kBuiltIns);
    run_compiler("built_ins.h");
  }

  std::vector<Tactic> tactics(const ir::Task& task, const ir::Bindings& typical) const override {
    std::vector<Tactic> tactics{cpu_->tactics(task, typical).front()};
    const cuda::Request request{std::make_shared<ir::Task>(task), {75, 1}, typical};
    const auto offer = [&](const cuda::Recipe& recipe) {
      tactics.push_back(recipe.tactic);
      tactics.back().compile = [this, write = recipe.write] { return compile(write()); };
    };
    if (task.routine_as<ir::PickBoxes>() != nullptr) offer(cuda::routine_recipes(request).front());
    // Unoptimised, a large product would take minutes.
    if (task.routine || task.multiply_adds().evaluate(typical) > 200'000'000) return tactics;
    // Emulated tensor cores are slow, so a small product gets one tactic, which varies with its size.
    if (const int64_t work = task.multiply_adds().evaluate(typical);
        task.precision.multiplies_codes() && work < 3'000'000) {
      const cuda::Request on_ada{request.task, cuda::card_named("sm_89"), typical};
      for (const auto& tiled : {cuda::depthwise_recipes(on_ada), cuda::portable_recipes(on_ada)}) {
        if (!tiled.empty()) offer(tiled[work % 101 % tiled.size()]);
      }
    }
    std::vector<cuda::Recipe> recipes = cuda::region_recipes(request);
    // Teams need threads that run together. Of the rest, those with the most lanes have the most to get
    // wrong.
    for (const char* kind : {"plain lanes", "plain row lanes"}) {
      const auto last = std::find_if(recipes.rbegin(), recipes.rend(), [&](const cuda::Recipe& recipe) {
        return recipe.tactic.name.starts_with(kind) && recipe.tactic.name.ends_with("team 1");
      });
      if (last != recipes.rend()) offer(*last);
    }
    return tactics;
  }

 private:
  void write(const std::string& name, std::string_view text) const {
    std::ofstream(folder_.path() / name) << text;
  }

  // A misaligned vector traps, as it would on a GPU.
  void run_compiler(const std::string& files) const {
    const std::string command = fmt::format(
        "cd '{}' && c++ -std=c++20 -w -I. -fPIC -ffp-contract=off -fsanitize=alignment "
        "-fsanitize-undefined-trap-on-error {}",
        folder_.path().string(), files);
    if (std::system(command.c_str()) != 0)
      throw check_failed("this failed: {}", command);  // NOLINT(cert-env33-c)
  }

  // The code is the path of a shared library.
  Kernel compile(const cuda::KernelSource& source) const {
    const std::string library = hash_of(source.text).to_string() + ".so";
    if (!exists(folder_.path() / library)) {
      const std::string& function = source.launch.function;
      const bool multiplies = function == "tenon_depthwise" || function == "tenon_portable_product";
      write("kernel.cpp",
            function == "tenon_region"
                ? source.text + std::string(kLauncher)
                : fmt::format("{}{}{}#define KERNEL {}{}", kHostBlock, multiplies ? kHostSharedMemory : "",
                              source.text, function, kHostBlockLauncher));
      run_compiler("-include built_ins.h -shared -nostdlib kernel.cpp -lm -lc -lgcc -o " + library);
    }
    return source.with_code(Bytes((folder_.path() / library).string()));
  }

  ScratchFolder folder_;
  std::unique_ptr<Compiler> cpu_ = cpu::create_compiler();
};

struct HostKernel : Executable {
  explicit HostKernel(const Kernel& kernel)
      : library(std::string(kernel.code.text())), launch(from_archive<cuda::Launch>({kernel.launch})) {}

  SharedLibrary library;
  cuda::Launch launch;
};

class HostStream : public Stream {
 public:
  explicit HostStream(std::unique_ptr<Stream> cpu) : cpu_(std::move(cpu)) {}

  void launch(const Call& call, const ir::Bindings& bindings) override {
    const auto* kernel = dynamic_cast<const HostKernel*>(call.executable);
    if (kernel == nullptr) return cpu_->launch(call, bindings);
    const auto entry =
        reinterpret_cast<void (*)(const void*, unsigned, unsigned)>(kernel->library.find("launch"));
    entry(pack_arguments(kernel->launch, call, bindings, StreamUse::kRunning).data(),
          kernel->launch.blocks.evaluate(bindings), kernel->launch.threads);
  }

  void upload(Address to, std::span<const std::byte> from) override { cpu_->upload(to, from); }
  void download(std::span<std::byte> to, Address from) override { cpu_->download(to, from); }
  void copy(Address to, Address from, int64_t bytes) override { cpu_->copy(to, from, bytes); }
  void fill(Address to, std::byte value, int64_t bytes) override { cpu_->fill(to, value, bytes); }
  void synchronize() override {}
  std::unique_ptr<Recording> record(std::span<const Call> /*calls*/,
                                    const ir::Bindings& /*bindings*/) override {
    only_launches();
  }
  void replay(Recording& /*recording*/) override { only_launches(); }
  std::vector<double> time(int /*repeats*/, const std::function<void()>& /*enqueue*/) override {
    only_launches();
  }
  Difference compare(DType /*dtype*/, Address /*expected*/, Address /*actual*/, int64_t /*count*/) override {
    only_launches();
  }

 private:
  [[noreturn]] static void only_launches() { throw check_failed("this stream is for single launches"); }

  std::unique_ptr<Stream> cpu_;
};

class HostDevice : public Device {
 public:
  const DeviceInfo& info() const override { return cpu_->info(); }
  Buffer allocate(int64_t bytes) override { return cpu_->allocate(bytes); }
  std::unique_ptr<Executable> load(const Kernel& kernel) override {
    return kernel.code.size() == 0 ? cpu_->load(kernel) : std::make_unique<HostKernel>(kernel);
  }
  std::unique_ptr<Stream> create_stream(StreamUse use) override {
    return std::make_unique<HostStream>(cpu_->create_stream(use));
  }

 private:
  std::shared_ptr<Device> cpu_ = cpu::open_device(1);
};

}  // namespace

const Backend& cuda_on_host() {
  static const Backend backend{
      std::make_shared<HostDevice>(), std::make_unique<HostCompiler>(), {Tier::kPlain}, {Precision::kFp16}};
  return backend;
}

}  // namespace tenon::test
