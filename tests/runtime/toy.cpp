#include "runtime/toy.h"

#include <cstring>

#include "base/archive.h"
#include "base/error.h"

namespace tenon::runtime::toy {
namespace {

using backends::Address;
using backends::Call;

struct Sum : backends::Executable {
  ir::Dim elements;
};

struct Recording : backends::Recording {
  Recording(std::span<const Call> calls, ir::Bindings bindings, Counts& counts)
      : calls(calls.begin(), calls.end()), bindings(std::move(bindings)), counts(counts) {
    ++counts.recordings;
    ++counts.live_recordings;
  }
  ~Recording() override { --counts.live_recordings; }

  void update(int position, const Call& call) override {
    calls.at(position) = call;
    counts.updates.push_back(position);
  }

  std::vector<Call> calls;
  ir::Bindings bindings;
  Counts& counts;
};

class Stream : public backends::Stream {
 public:
  explicit Stream(Counts& counts) : counts_(counts) {}

  void upload(Address to, std::span<const std::byte> from) override { move(to, from.data(), from.size()); }
  void download(std::span<std::byte> to, Address from) override { move(to.data(), from, to.size()); }
  void copy(Address to, Address from, int64_t bytes) override { move(to, from, bytes); }
  void fill(Address to, std::byte value, int64_t bytes) override { std::fill_n(to, bytes, value); }

  void launch(const Call& call, const ir::Bindings& bindings) override {
    for (Address operand : call.operands)
      TENON_ASSERT(reinterpret_cast<uintptr_t>(operand) % ir::kRowAlignment == 0);
    const int64_t elements = static_cast<const Sum*>(call.executable)->elements.evaluate(bindings);
    for (int64_t i = 0; i < elements; ++i) {
      float sum = 1;
      for (Address operand : std::span(call.operands).first(call.operands.size() - 1)) {
        const float value = reinterpret_cast<const float*>(operand)[i];
        if (value < 0) std::memcpy(call.fault, &call.fault_code, sizeof call.fault_code);
        sum += std::abs(value);
      }
      reinterpret_cast<float*>(call.operands.back())[i] = sum;
    }
  }

  std::unique_ptr<backends::Recording> record(std::span<const Call> calls,
                                              const ir::Bindings& bindings) override {
    return std::make_unique<Recording>(calls, bindings, counts_);
  }

  void replay(backends::Recording& recording) override {
    counts_.replayed_on.push_back(native_);
    const auto& own = static_cast<const Recording&>(recording);
    for (const Call& call : own.calls) launch(call, own.bindings);
  }

  void synchronize() override { ++counts_.waits; }
  void redirect(std::optional<void*> native) override { native_ = native; }
  bool is_captured() const override { return counts_.is_captured; }

  std::vector<double> time(int /*repeats*/, const std::function<void()>& /*enqueue*/) override {
    throw unavailable("the toy device has no clock");
  }
  backends::Difference compare(DType dtype, Address expected, Address actual, int64_t count) override {
    return backends::difference(dtype, expected, actual, count);
  }

 private:
  void move(std::byte* to, const std::byte* from, size_t bytes) {
    ++counts_.transfers;
    std::memcpy(to, from, bytes);
  }

  Counts& counts_;
  std::optional<void*> native_;
};

class Device : public backends::Device {
 public:
  Device(Memory claimed, Counts& counts) : info_{"toy", "toy", "toy", claimed}, counts_(counts) {}

  const backends::DeviceInfo& info() const override { return info_; }

  backends::Buffer allocate(int64_t bytes) override {
    ++counts_.allocations;
    return allocate_zeroed(bytes);
  }

  std::unique_ptr<backends::Executable> load(const backends::Kernel& kernel) override {
    auto sum = std::make_unique<Sum>();
    sum->elements = from_archive<ir::Dim>({kernel.launch});
    return sum;
  }

  std::unique_ptr<backends::Stream> create_stream(backends::StreamUse /*use*/) override {
    return std::make_unique<Stream>(counts_);
  }

 private:
  backends::DeviceInfo info_;
  Counts& counts_;
};

class IntegratedGpu final : public Device {
 public:
  explicit IntegratedGpu(Counts& counts) : Device(Memory::kCuda, counts) {}

  const backends::DeviceInfo& info() const override { return shared_info_; }

  backends::Buffer allocate_shared(int64_t bytes) override {
    return locked_.emplace_back(allocate(bytes), bytes).first;
  }

  bool reaches(const void* address) const override {
    return std::ranges::any_of(locked_, [&](const auto& block) {
      return block.first.get() <= address && address < block.first.get() + block.second;
    });
  }

 private:
  backends::DeviceInfo shared_info_{.memory = Memory::kCuda, .shares_host_memory = true};
  std::vector<std::pair<backends::Buffer, int64_t>> locked_;
};

}  // namespace

std::shared_ptr<backends::Device> open_integrated_gpu(Counts& counts) {
  return std::make_shared<IntegratedGpu>(counts);
}

std::shared_ptr<backends::Device> open_device(Memory claimed, Counts& counts) {
  return std::make_shared<Device>(claimed, counts);
}

Location input(int number) { return {Location::Space::kInput, number}; }
Location output(int number) { return {Location::Space::kOutput, number}; }

Location add_buffer(Plan& plan, const ir::Dim& elements) {
  plan.arena_buffers.push_back(elements * size_of(DType::kFp32));
  return {Location::Space::kArena, static_cast<int>(plan.arena_buffers.size()) - 1};
}

Step& add_step(Plan& plan, std::vector<Location> operands, const ir::Dim& elements) {
  const int position = static_cast<int>(plan.steps.size());
  plan.layers.push_back({fmt::format("layer{}", position), "Sum"});
  return plan.steps.emplace_back(Step{.sources = {position},
                                      .elements = elements,
                                      .kernels = {{.kernel = {.launch = to_archive(elements).structure}}},
                                      .operands = std::move(operands)});
}

Location add_layer(Plan& plan, std::vector<Location> operands, const ir::Dim& elements) {
  operands.push_back(add_buffer(plan, elements));
  return add_step(plan, std::move(operands), elements).operands.back();
}

}  // namespace tenon::runtime::toy
