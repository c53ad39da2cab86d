#include <future>
#include <map>
#include <mutex>

#include "backends/cuda/cuda.h"
#include "backends/cuda/device.h"
#include "backends/cuda/library_recipes.h"
#include "backends/cuda/nvrtc.h"
#include "backends/cuda/nvrtc_pool.h"
#include "backends/cuda/recipe.h"
#include "base/archive.h"
#include "base/disk_cache.h"

namespace tenon::backends::cuda {
namespace {

class GpuCompiler : public Compiler {
 public:
  // An absent card has no context.
  GpuCompiler(const Card& card, CUcontext context, const std::filesystem::path& cache_dir, const Log& log)
      : card_(card),
        context_(context),
        toolchain_(fmt::format("{} {} {}", nvrtc_version(), card_.architecture(), NvrtcOutput::kFieldNames)),
        disk_(cache_dir / "kernels", log),
        nvrtc_(card_.architecture(), log) {}

  std::vector<Tactic> tactics(const ir::Task& task, const ir::Bindings& typical) const override {
    return tactics_of(all_recipes({std::make_shared<ir::Task>(task), card_, typical}));
  }

  std::vector<Tactic> library_tactics(const ir::Task& task, const ir::Bindings& typical,
                                      int effort) const override {
    if (context_ == nullptr) return {};
    return tactics_of(library_recipes({std::make_shared<ir::Task>(task), card_, typical}, effort, context_));
  }

  std::string version() const override {
    return fmt::format("{} driver {}", nvrtc_version(), driver_version());
  }

 private:
  // Kernels share the code.
  struct Compiled {
    Bytes code;
    bool spills = false;
  };

  std::vector<Tactic> tactics_of(std::vector<Recipe> recipes) const {
    std::vector<Tactic> tactics;
    for (Recipe& recipe : recipes) {
      tactics.emplace_back(std::move(recipe.tactic)).compile = [this, write = std::move(recipe.write)] {
        const KernelSource source = write();
        const Compiled compiled = compile_once(source.text);
        Kernel kernel = source.with_code(compiled.code);
        kernel.spills = compiled.spills;
        return kernel;
      };
    }
    return tactics;
  }

  // Tactics that differ only in how they are launched share their source, which is compiled once.
  Compiled compile_once(const std::string& source) const {
    const Hash key = hash_of(toolchain_ + with_included_templates(source));
    std::unique_lock lock(mutex_);
    std::shared_future<Compiled>& entry = compiled_[key];
    if (!entry.valid()) {
      entry = std::async(std::launch::deferred, [this, key, source] {
        NvrtcOutput output = find_or_compile(key, source);
        return Compiled{Bytes(std::move(output.code)), output.spills};
      });
    }
    const std::shared_future<Compiled> compiled = entry;
    lock.unlock();
    return compiled.get();
  }

  NvrtcOutput find_or_compile(const Hash& key, const std::string& source) const {
    if (const auto stored = disk_.find(key)) return from_archive<NvrtcOutput>({*stored});
    NvrtcOutput output = nvrtc_.compile(source);
    disk_.store(key, to_archive(output).structure);
    return output;
  }

  Card card_;
  CUcontext context_;
  std::string toolchain_;  // With the layout of the entries on disk.
  DiskCache disk_;
  mutable NvrtcPool nvrtc_;
  mutable std::mutex mutex_;
  mutable std::map<Hash, std::shared_future<Compiled>> compiled_;
};

}  // namespace

std::unique_ptr<Compiler> create_compiler(const Device& device, const std::filesystem::path& cache_dir,
                                          const Log& log) {
  const Gpu& gpu = dynamic_cast<const Gpu&>(device);
  require_nvrtc_for_driver(gpu.card());
  require_nvrtc_for(gpu.card());
  return std::make_unique<GpuCompiler>(gpu.card(), gpu.context(), cache_dir, log);
}

DeviceInfo describe_absent(std::string_view target) {
  const Card card = card_named(target);
  return {.name = "an absent " + card.architecture(),
          .target = card.architecture(),
          .memory = Memory::kCuda,
          .has_fp8 = card.has_fp8()};
}

std::unique_ptr<Compiler> create_compiler(std::string_view target, const std::filesystem::path& cache_dir,
                                          const Log& log) {
  const Card card = card_named(target);
  require_nvrtc_for(card);
  return std::make_unique<GpuCompiler>(card, nullptr, cache_dir, log);
}

}  // namespace tenon::backends::cuda
