#pragma once

#include <list>
#include <map>
#include <mutex>

#include "backends/backend.h"
#include "backends/cuda/card.h"
#include "backends/cuda/driver.h"
#include "backends/cuda/launch.h"
#include "backends/cuda/library_call.h"
#include "base/hash.h"

namespace tenon::backends::cuda {

struct LoadedKernel : Executable {
  Owned<CUmodule> module;
  CUfunction function = nullptr;
  Launch launch;
  std::optional<LibraryStep> library;
};

// Works in the card's primary context, which PyTorch and the CUDA runtime share.
class Gpu : public Device {
 public:
  explicit Gpu(int ordinal);

  const DeviceInfo& info() const override { return info_; }
  Buffer allocate(int64_t bytes) override;
  std::unique_ptr<Executable> load(const Kernel& kernel) override;
  std::unique_ptr<Stream> create_stream(StreamUse use) override;
  Buffer allocate_shared(int64_t bytes) override;
  bool reaches(const void* host_address) const override;
  void wait_until_idle() override;
  PeakRates peak_rates() override;

  const Card& card() const { return card_; }
  CUcontext context() const { return context_; }

  // Makes `wait` a part of wait_until_idle, for as long as the result is held.
  std::shared_ptr<void> on_waiting(std::function<void()> wait);

 private:
  struct Waits {
    std::mutex mutex;
    std::list<std::function<void()>> all;
  };

  Owned<CUmodule> module_for(const Bytes& code);

  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
  Card card_;
  DeviceInfo info_;
  std::mutex modules_mutex_;
  std::map<Hash, Owned<CUmodule>::weak_type> modules_;  // Steps with the same code share one.
  std::shared_ptr<Waits> waits_ = std::make_shared<Waits>();
};

}  // namespace tenon::backends::cuda
