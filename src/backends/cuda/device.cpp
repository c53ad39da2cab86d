#include "backends/cuda/device.h"

#include <array>

#include "backends/cuda/cuda.h"
#include "backends/cuda/peak_rates.h"
#include "backends/cuda/stream.h"
#include "base/archive.h"
#include "base/error.h"

namespace tenon::backends::cuda {
namespace {

CUdevice find_device(int ordinal) {
  driver().cuInit(0);
  int version = 0;
  driver().cuDriverGetVersion(&version);
  if (version < kOldestDriver) {
    throw unavailable("the NVIDIA driver supports CUDA {}.{}, and Tenon needs 12.3 or later", version / 1000,
                      version % 1000 / 10);
  }
  int count = 0;
  driver().cuDeviceGetCount(&count);
  if (ordinal >= count) throw unavailable("there is no GPU number {}: the driver finds {}", ordinal, count);
  CUdevice device = 0;
  driver().cuDeviceGet(&device, ordinal);
  return device;
}

int attribute_of(CUdevice device, CUdevice_attribute which) {
  int value = 0;
  driver().cuDeviceGetAttribute(&value, which, device);
  return value;
}

Card describe_card(CUdevice device) {
  const auto attribute = [device](CUdevice_attribute which) { return attribute_of(device, which); };
  return {.capability = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                        attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          .shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
}

// The driver tells only which CUDA it runs, but its file bears its own version.
std::string identity_of(CUdevice device, std::string_view name) {
  CUuuid uuid{};
  driver().cuDeviceGetUuid.attempt(&uuid, device);
  std::error_code unresolved;
  const std::filesystem::path file =
      std::filesystem::canonical(driver().library.path_of("cuInit"), unresolved);
  return fmt::format("{} {} with {} for CUDA {}", name, hash_of(std::as_bytes(std::span(uuid.bytes))),
                     file.filename().string(), driver_version());
}

// Of each generation, the card with the least shared memory.
std::optional<Card> card_to_stand_in_for() {
  const std::optional<std::string> generation = environment_variable("TENON_CUDA_RESTRICT");
  if (!generation) return std::nullopt;
  if (generation == "turing") return card_named("sm_75");
  if (generation == "ampere") return card_named("sm_86");
  throw bad_input("TENON_CUDA_RESTRICT: expected turing, ampere or nothing, found '{}'", *generation);
}

}  // namespace

Gpu::Gpu(int ordinal) {
  const std::optional<Card> older = card_to_stand_in_for();
  device_ = find_device(ordinal);
  // Kept until the process ends, as CUDA's own runtime keeps it: making it anew takes longer than a small
  // build.
  driver().cuDevicePrimaryCtxRetain(&context_, device_);
  card_ = describe_card(device_);
  if (older) card_ = card_.standing_in_for(*older);
  std::array<char, 256> name{};
  driver().cuDeviceGetName(name.data(), name.size(), device_);
  info_ = {fmt::format("cuda:{}", ordinal),   name.data(),    card_.architecture(), Memory::kCuda,
           identity_of(device_, name.data()), card_.has_fp8()};
  info_.shares_host_memory = attribute_of(device_, CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0;
}

Buffer Gpu::allocate(int64_t bytes) {
  const ContextScope scope(context_);
  CUdeviceptr pointer = 0;
  const CUresult result = driver().cuMemAlloc.attempt(&pointer, std::max<int64_t>(bytes, 1));
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    size_t free = 0, total = 0;
    driver().cuMemGetInfo(&free, &total);
    throw OutOfMemory(info_.id, bytes, static_cast<int64_t>(free),
                      fmt::format("the card's {} MiB", total >> 20));
  }
  if (result != CUDA_SUCCESS) throw_driver_error("cuMemAlloc", result);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return {reinterpret_cast<Address>(pointer), [context = context_](Address address) {
            const ContextScope owner(context);
            driver().cuMemFree.attempt(device_pointer(address));
          }};
}

Buffer Gpu::allocate_shared(int64_t bytes) {
  const ContextScope scope(context_);
  void* start = nullptr;
  const CUresult result =
      driver().cuMemHostAlloc.attempt(&start, std::max<int64_t>(bytes, 1), CU_MEMHOSTALLOC_DEVICEMAP);
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    throw OutOfMemory(info_.id, bytes, 0, "the memory that can be locked");
  if (result != CUDA_SUCCESS) throw_driver_error("cuMemHostAlloc", result);
  return std::static_pointer_cast<std::byte>(own(context_, start, driver().cuMemFreeHost));
}

// Memory that was locked after it had been allocated may have another address on the GPU.
bool Gpu::reaches(const void* host_address) const {
  const ContextScope scope(context_);
  CUdeviceptr mapped = 0;
  return driver().cuMemHostGetDevicePointer.attempt(&mapped, const_cast<void*>(host_address), 0) ==
             CUDA_SUCCESS &&
         mapped == reinterpret_cast<CUdeviceptr>(host_address);
}

Owned<CUmodule> Gpu::module_for(const Bytes& code) {
  const std::scoped_lock lock(modules_mutex_);
  auto& known = modules_[hash_of(code.span())];
  Owned<CUmodule> shared = known.lock();
  if (shared == nullptr) {
    CUmodule loaded = nullptr;
    driver().cuModuleLoadData(&loaded, code.data());
    known = shared = own(context_, loaded, driver().cuModuleUnload);
  }
  return shared;
}

std::unique_ptr<Executable> Gpu::load(const Kernel& kernel) {
  const ContextScope scope(context_);
  auto loaded = std::make_unique<LoadedKernel>();
  loaded->module = module_for(kernel.code);
  loaded->launch = from_archive<Launch>({kernel.launch});
  driver().cuModuleGetFunction(&loaded->function, loaded->module.get(), loaded->launch.function.c_str());
  if (loaded->launch.shared_bytes > 0) {
    driver().cuFuncSetAttribute(loaded->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                card_.shared_bytes);
    // Kernels can only share a multiprocessor if they split its cache and shared memory alike.
    driver().cuFuncSetAttribute(loaded->function, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                                CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
  }
  if (loaded->launch.library) loaded->library.emplace(*loaded->launch.library, context_);
  return loaded;
}

std::unique_ptr<Stream> Gpu::create_stream(StreamUse use) { return open_stream(*this, use); }

// Waiting for the whole context would break a capture on any other thread.
void Gpu::wait_until_idle() {
  const ContextScope scope(context_);
  const std::scoped_lock lock(waits_->mutex);
  for (const auto& wait : waits_->all) wait();
}

std::shared_ptr<void> Gpu::on_waiting(std::function<void()> wait) {
  std::unique_lock lock(waits_->mutex);
  const auto place = waits_->all.insert(waits_->all.end(), std::move(wait));
  lock.unlock();
  return {nullptr, [waits = waits_, place](void* /*nothing*/) {
            const std::scoped_lock leaving(waits->mutex);
            waits->all.erase(place);
          }};
}

PeakRates Gpu::peak_rates() {
  // A stand-in keeps the units of the real card.
  return peak_rates_of(
      describe_card(device_), info_.name,
      {.multiprocessor_hertz = 1e3 * attribute_of(device_, CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
       .memory_hertz = 1e3 * attribute_of(device_, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE),
       .memory_bus_bits = attribute_of(device_, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)});
}

std::shared_ptr<Device> open_device(int ordinal) { return std::make_shared<Gpu>(ordinal); }

}  // namespace tenon::backends::cuda
