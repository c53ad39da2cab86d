#include <dlfcn.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <random>
#include <system_error>

#include "base/error.h"
#include "base/system.h"
#include "base/system_wait.h"

namespace tenon {
namespace {

// A full or failing disk is the machine's fault; anything else is a wrong path.
Error file_error(std::string_view action, const std::filesystem::path& path) {
  const int code = errno;
  const bool machine = code == ENOSPC || code == EDQUOT || code == EIO || code == ENOMEM || code == EFBIG;
  return {machine ? ErrorKind::kUnavailable : ErrorKind::kBadInput,
          fmt::format("cannot {} {}: {}", action, path.string(), std::generic_category().message(code))};
}

struct OpenFile {
  const int descriptor;

  OpenFile(const std::filesystem::path& path, int flags)
      : descriptor(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() {
    if (descriptor >= 0) close(descriptor);
  }
};

bool write_all(int descriptor, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes = bytes.subspan(written);
  }
  return true;
}

struct Unmap {
  size_t size;

  void operator()(std::byte* mapped) const { munmap(mapped, size); }
};

std::filesystem::path binary_holding(const void* code) {
  Dl_info info{};
  dladdr(code, &info);
  // A program is known by the name that it was called by, which need not be a path.
  const bool is_path = std::string_view(info.dli_fname).find('/') != std::string_view::npos;
  return std::filesystem::weakly_canonical(is_path ? info.dli_fname : "/proc/self/exe");
}

}  // namespace

Bytes map_file(const std::filesystem::path& path) {
  const OpenFile file(path, O_RDONLY | O_NONBLOCK);
  struct stat status {};
  if (file.descriptor < 0 || fstat(file.descriptor, &status) != 0) throw file_error("read", path);
  if (!S_ISREG(status.st_mode)) throw bad_input("cannot read {}: it is not a regular file", path.string());
  const size_t size = status.st_size;
  if (size == 0) return {};
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor, 0);
  if (start == MAP_FAILED) throw file_error("map", path);
  return {{static_cast<std::byte*>(start), Unmap{size}}, size};
}

void release_pages(const Bytes& bytes) {
  if (std::get_deleter<Unmap>(bytes.owner()) == nullptr) return;
  const size_t before = reinterpret_cast<uintptr_t>(bytes.data()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<std::byte*>(bytes.data()) - before, before + bytes.size(), MADV_DONTNEED);
}

void write_file(const std::filesystem::path& path, std::span<const Bytes> pieces, Durability durability) {
  // Renaming would put a file in the place of a link, a pipe or a device.
  struct stat status {};
  const bool exists = stat(path.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    throw bad_input("cannot write {}: it is not a regular file", path.string());
  }
  const std::filesystem::path target = exists ? std::filesystem::canonical(path) : path;
  // A cache writes many files to one folder, and tidies it once.
  if (durability != Durability::kCache) remove_abandoned_files(absolute(target).parent_path());
  const auto temporary = target.parent_path() / fmt::format(".tenon-{:08x}.partial", std::random_device()());
  const OpenFile file(temporary, O_WRONLY | O_CREAT | O_EXCL);
  if (file.descriptor < 0) throw file_error("write", path);
  bool written = true;
  for (const Bytes& piece : pieces) written = written && write_all(file.descriptor, piece.span());
  if (durability == Durability::kSurvivesPowerLoss) written = written && fsync(file.descriptor) == 0;
  if (written && rename(temporary.c_str(), target.c_str()) == 0) return;
  const int cause = errno;
  unlink(temporary.c_str());
  errno = cause;
  throw file_error("write", path);
}

TemporaryFolder::TemporaryFolder() {
  std::string name = environment_variable("TMPDIR").value_or("/tmp") + "/tenon-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    throw unavailable("{}. Set TMPDIR to a folder with room", file_error("make", name).what());
  path_ = name;
}

SharedLibrary::SharedLibrary(const std::string& name) {
  // GPU libraries start threads and register exit handlers, so their code must stay mapped.
  void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (handle == nullptr) throw unavailable("{}", dlerror());
  handle_ = {handle, dlclose};
}

void* SharedLibrary::find(const char* symbol) const { return dlsym(handle_.get(), symbol); }

std::filesystem::path SharedLibrary::path_of(const char* symbol) const {
  return binary_holding(find(symbol));
}

std::filesystem::path own_binary_path() { return binary_holding(reinterpret_cast<void*>(&own_binary_path)); }

std::filesystem::path user_cache_folder() {
  if (const auto folder = environment_variable("XDG_CACHE_HOME")) return *folder;
  if (const auto home = environment_variable("HOME")) return std::filesystem::path(*home) / ".cache";
  return std::filesystem::current_path() / ".cache";
}

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

void sleep_while_equal(const std::atomic<int>& value, int old) { value.wait(old); }

void wake_sleepers(std::atomic<int>& value) { value.notify_all(); }

int64_t process_id() { return getpid(); }

bool process_is_alive(int64_t id) {
  return id > 0 && (kill(static_cast<pid_t>(id), 0) == 0 || errno == EPERM);
}

bool matches_pattern(const std::string& pattern, const std::string& text) {
  return pattern == text || fnmatch(pattern.c_str(), text.c_str(), FNM_NOESCAPE) == 0;
}

}  // namespace tenon
