#include "backends/cuda/nvrtc_pool.h"

#include "base/archive.h"
#include "base/at_exit.h"
#include "base/error.h"
#include "base/helper.h"

namespace tenon::backends::cuda {
namespace {

// So few threads seldom meet at the lock, and a small build is done before a process has started.
constexpr int kCompilesInProcess = 2;

std::unique_ptr<ChildProcess> start_compile_server() {
  return std::make_unique<ChildProcess>(
      helper_command(kCompilingJob, {"TENON_NVRTC=" + nvrtc_path().string()}));
}

}  // namespace

NvrtcPool::~NvrtcPool() {
  // Each takes a moment to end, so they do it side by side.
  for (const auto& process : idle_) process->hang_up();
}

NvrtcOutput NvrtcPool::compile(const std::string& source) {
  std::unique_lock lock(mutex_);
  if (has_processes_ && (!idle_.empty() || compiling_here_ >= kCompilesInProcess)) {
    lock.unlock();
    if (std::string answer = compile_elsewhere(source); !answer.empty())
      return from_archive<NvrtcOutput>({Bytes(std::move(answer))});
    lock.lock();
  }
  ++compiling_here_;
  lock.unlock();
  const AtExit leave([this] {
    const std::scoped_lock relock(mutex_);
    --compiling_here_;
  });
  return compile_kernel(source, architecture_);
}

std::string NvrtcPool::compile_elsewhere(const std::string& source) {
  std::unique_ptr<ChildProcess> process;
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    process = std::move(idle_.back());
    idle_.pop_back();
  }
  try {
    if (process == nullptr) process = start_compile_server();
    std::string answer = process->ask(architecture_ + "\n" + source);
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(process));
    return answer;
  } catch (const Error& error) {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(has_processes_, false))
      log_.info("compiling in one process, which is slower: {}", error.what());
    return {};
  }
}

void serve_compiles() {
  answer_requests([](std::string_view request) -> std::string {
    const size_t line_end = request.find('\n');
    try {
      const NvrtcOutput output =
          compile_kernel(std::string(request.substr(line_end + 1)), std::string(request.substr(0, line_end)));
      return std::string(to_archive(output).structure.text());
    } catch (const Error&) {
      return {};  // The parent tries for itself, and so learns why.
    }
  });
}

}  // namespace tenon::backends::cuda
