#pragma once

// What a device offers: a Compiler, with the tactics that can run a task, and a Device, with memory and
// streams. Building needs both. Running needs only the Device.

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backends/difference.h"
#include "base/bytes.h"
#include "ir/task.h"
#include "tenon/array.h"
#include "tenon/error.h"
#include "tenon/options.h"

namespace tenon::backends {

// A compiled task, as an engine file stores it. Only its back end can read it.
struct Kernel {
  Bytes code;           // Machine code, which kernels may share.
  Bytes launch;         // How to launch it at any shape.
  bool spills = false;  // Whether the compiler ran out of registers. Only the builder is told.
  TENON_FIELDS(code, launch)
};

// A tactic's own arrangement of an anchor's constant weights, which it then gets in place of operands[1].
struct Packing {
  std::string name;  // Equal names give equal bytes for one task.
  std::function<Bytes(const ir::Tensor& weights)>
      pack;  // The weights are dense, in the operand's type and shape.
};

// One way to run one task, right for every shape that the task can take.
struct Tactic {
  std::string name;  // Unique among the task's tactics, with all parameters: "hopper 128x64 split 2".
  Tier tier = Tier::kPlain;
  double estimated_seconds = 0;  // Ranks tactics before any is timed.
  std::optional<Packing> packing;
  std::function<Kernel()> compile;  // Safe on any thread, while the Compiler lives.
};

// Safe on any thread.
class Compiler {
 public:
  virtual ~Compiler() = default;

  // The first is the plain tactic that the others are checked against, and has no packing. `typical` is the
  // shape to estimate for.
  virtual std::vector<Tactic> tactics(const ir::Task& task, const ir::Bindings& typical) const = 0;

  // Those of outside libraries that are worth their start-up at this effort. Asking may load a library.
  virtual std::vector<Tactic> library_tactics(const ir::Task& /*task*/, const ir::Bindings& /*typical*/,
                                              int /*effort*/) const {
    return {};
  }

  // Of any outside compiler that it uses, for cache keys.
  virtual std::string version() const { return {}; }
};

// In the device's memory: the host may not read through it.
using Address = std::byte*;

// Device memory, aligned to at least kHostAlignment, and freed with its last copy.
using Buffer = std::shared_ptr<std::byte>;

// A kernel that is ready to launch. Streams on any thread may share it.
class Executable {
 public:
  virtual ~Executable() = default;
};

// One launch. It is never made for an empty output.
struct Call {
  const Executable* executable = nullptr;
  std::vector<Address> operands;  // As in the task.
  Address fault = nullptr;        // A uint32 that a failed Lookup sets to `fault_code`.
  uint32_t fault_code = 1;
  bool is_awaited = false;  // See Stream::download_early.
  std::vector<int> after;   // In a recording: the earlier calls that must finish first.
  const char* name = "";    // For profilers. It outlives the call's recordings.
  // Constants of later calls, which this one may start to bring into the device's cache.
  std::span<const std::byte> prefetch;
  // Asks it to start with its last rows, which the step before it has left in the cache. The result is the
  // same.
  bool runs_backwards = false;
};

// When a call ran, in seconds from the start of its replay.
struct Interval {
  double start = 0, end = 0;
};

// A DAG of calls at one shape, prepared for replay.
class Recording {
 public:
  virtual ~Recording() = default;

  // Gives one call new addresses for later replays, without allocating device memory.
  virtual void update(int position, const Call& call) = 0;
};

// A queue of work, used by one thread at a time.
class Stream {
 public:
  virtual ~Stream() = default;

  // The host's bytes may be reused as soon as these return; download waits for all earlier work.
  virtual void upload(Address to, std::span<const std::byte> from) = 0;
  virtual void download(std::span<std::byte> to, Address from) = 0;

  virtual void copy(Address to, Address from, int64_t bytes) = 0;
  virtual void fill(Address to, std::byte value, int64_t bytes) = 0;
  virtual void launch(const Call& call, const ir::Bindings& bindings) = 0;

  virtual std::unique_ptr<Recording> record(std::span<const Call> calls, const ir::Bindings& bindings) = 0;
  virtual void replay(Recording& recording) = 0;
  // Right after a replay: a download that need wait only for the recording's awaited calls.
  virtual void download_early(const Recording& /*recording*/, std::span<std::byte> to, Address from) {
    download(to, from);
  }

  // Waits for all queued work, and throws if any failed.
  virtual void synchronize() = 0;

  // Calls `enqueue` that many times back to back, waits, and returns the device's seconds for each.
  virtual std::vector<double> time(int repeats, const std::function<void()>& enqueue) = 0;

  // Records and replays the calls, and returns when each ran. Empty if the device cannot tell.
  virtual std::vector<Interval> trace(std::span<const Call> /*calls*/, const ir::Bindings& /*bindings*/) {
    return {};
  }

  // Compares two arrays where they lie, and waits.
  virtual Difference compare(DType dtype, Address expected, Address actual, int64_t count) = 0;

  // Sends later work to the caller's cudaStream_t, or, given nothing, to this stream's own queue again. Later
  // work still follows earlier work. The CPU has no queues, and ignores it.
  virtual void redirect(std::optional<void*> /*native*/) {}
  // Whether that stream is being captured. Work then runs only when the caller replays it, and nothing may
  // wait for it.
  virtual bool is_captured() const { return false; }
};

struct DeviceInfo {
  std::string id;      // "cpu" or "cuda:N".
  std::string name;    // For people.
  std::string target;  // Kernels run on any device with the same target.
  Memory memory = Memory::kHost;
  std::string identity;  // Of the very chip and its driver. A test that has passed holds for one identity.
  bool has_fp8 = true;   // Whether it multiplies E4M3, or on the host, pretends to.
  bool shares_host_memory = false;  // Of a GPU that has none of its own.
};

// What Device::allocate throws. Work that is optional catches it.
class OutOfMemory : public Error {
 public:
  // `bound` is what leaves no more than `free`.
  OutOfMemory(std::string_view device, int64_t needed, int64_t free, std::string_view bound);
};

// The most that a device can do in a second. What is not known is zero, or left out.
struct PeakRates {
  double bytes = 0;                             // Read from or written to its memory.
  std::map<std::string, double> multiply_adds;  // By the name of the precision.
};

enum class StreamUse {
  kRunning,
  kBuilding,  // Kernels are not trusted yet: one that waits too long fails instead of hanging.
};

// Safe on any thread. It outlives its executables and streams; buffers may outlive it.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  virtual Buffer allocate(int64_t bytes) = 0;
  virtual std::unique_ptr<Executable> load(const Kernel& kernel) = 0;
  virtual std::unique_ptr<Stream> create_stream(StreamUse use) = 0;

  // These two are for a device that shares the host's memory. Its kernels reach only some of that: what the
  // first gives, and what the caller has locked.
  virtual Buffer allocate_shared(int64_t bytes) { return allocate(bytes); }
  virtual bool reaches(const void* /*host_address*/) const { return false; }

  // Waits for the work of all streams. It never throws: a device that has failed runs nothing more.
  virtual void wait_until_idle() {}

  // It may take a fraction of a second to measure them.
  virtual PeakRates peak_rates() { return {}; }
};

}  // namespace tenon::backends
