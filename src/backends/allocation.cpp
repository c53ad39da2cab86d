#include "backends/allocation.h"

#include <mutex>

#include "base/error.h"

namespace tenon::backends {
namespace {

std::string amount_of(int64_t bytes) {
  return fmt::format("{} bytes ({:.1f} MiB)", bytes, static_cast<double>(bytes) / (1 << 20));
}

// Leaves all but `allocate` to another device.
class WrappedDevice : public Device {
 public:
  explicit WrappedDevice(std::shared_ptr<Device> device) : device_(std::move(device)) {}

  const DeviceInfo& info() const override { return device_->info(); }
  std::unique_ptr<Executable> load(const Kernel& kernel) override { return device_->load(kernel); }
  std::unique_ptr<Stream> create_stream(StreamUse use) override { return device_->create_stream(use); }
  Buffer allocate_shared(int64_t bytes) override { return device_->allocate_shared(bytes); }
  bool reaches(const void* host_address) const override { return device_->reaches(host_address); }
  void wait_until_idle() override { device_->wait_until_idle(); }
  PeakRates peak_rates() override { return device_->peak_rates(); }

 protected:
  const std::shared_ptr<Device>& wrapped() const { return device_; }

 private:
  std::shared_ptr<Device> device_;
};

class BorrowingDevice final : public WrappedDevice {
 public:
  BorrowingDevice(std::shared_ptr<Device> device, Allocator allocator)
      : WrappedDevice(std::move(device)), allocator_(std::move(allocator)) {}

  Buffer allocate(int64_t bytes) override {
    constexpr int kAlignment = 256;
    const std::shared_ptr<void> block = allocator_(std::max<int64_t>(bytes, 1), info().memory);
    if (block == nullptr) throw OutOfMemory(info().id, bytes, 0, "what the given allocator has");
    if (reinterpret_cast<uintptr_t>(block.get()) % kAlignment != 0)
      throw unavailable("the allocator must align blocks to {} bytes, but gave {}", kAlignment, block.get());
    // The driver's own free waits for queued work, and so its users do not.
    return {static_cast<Address>(block.get()),
            [block, device = wrapped()](Address /*start*/) { device->wait_until_idle(); }};
  }

 private:
  Allocator allocator_;
};

class LimitedDevice final : public WrappedDevice {
 public:
  LimitedDevice(std::shared_ptr<Device> device, int64_t limit)
      : WrappedDevice(std::move(device)), limit_(limit) {}

  Buffer allocate(int64_t bytes) override {
    const std::scoped_lock lock(ledger_->mutex);
    if (bytes > limit_ - ledger_->held)
      throw OutOfMemory(info().id, bytes, limit_ - ledger_->held, "the memory limit of " + amount_of(limit_));
    const Buffer block = wrapped()->allocate(bytes);
    ledger_->held += bytes;
    return {block.get(), [block, bytes, ledger = ledger_](Address /*start*/) {
              const std::scoped_lock returning(ledger->mutex);
              ledger->held -= bytes;
            }};
  }

 private:
  struct Ledger {
    std::mutex mutex;
    int64_t held = 0;
  };

  int64_t limit_;
  std::shared_ptr<Ledger> ledger_ = std::make_shared<Ledger>();  // Buffers may outlive the device.
};

}  // namespace

OutOfMemory::OutOfMemory(std::string_view device, int64_t needed, int64_t free, std::string_view bound)
    : Error(ErrorKind::kUnavailable,
            fmt::format("out of memory on {}: it needs {} more, and {} are free of {}", device,
                        amount_of(needed), amount_of(free), bound)) {}

std::shared_ptr<Device> with_allocator(std::shared_ptr<Device> device, Allocator allocator) {
  return std::make_shared<BorrowingDevice>(std::move(device), std::move(allocator));
}

std::shared_ptr<Device> with_memory_limit(std::shared_ptr<Device> device, int64_t bytes) {
  return std::make_shared<LimitedDevice>(std::move(device), bytes);
}

}  // namespace tenon::backends
