#include "files.h"

#include <cerrno>
#include <fstream>
#include <random>
#include <sstream>
#include <system_error>

#include "errors.h"

namespace tenon::cli {
namespace {

namespace fs = std::filesystem;

Error cannot(std::string_view verb, const fs::path& path) {
  const int code = errno;
  bool is_the_disks_fault = code == ENOSPC || code == EFBIG || code == EIO;
#ifdef EDQUOT
  is_the_disks_fault |= code == EDQUOT;
#endif
  return {is_the_disks_fault ? ErrorKind::kUnavailable : ErrorKind::kBadInput,
          fmt::format("{}: cannot {} it: {}", path.string(), verb, std::generic_category().message(code))};
}

// An unused name in the folder of another file. Whatever still has that name at the end is removed.
class TemporaryName {
 public:
  explicit TemporaryName(const fs::path& neighbour)
      : path_(neighbour.parent_path() / fmt::format(".tenon-{:08x}.partial", std::random_device{}())) {}
  TemporaryName(const TemporaryName&) = delete;
  TemporaryName& operator=(const TemporaryName&) = delete;
  ~TemporaryName() {
    std::error_code ignored;
    fs::remove(path_, ignored);
  }

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

}  // namespace

std::string read_file(const fs::path& path) {
  if (fs::is_directory(path)) throw usage_error("{}: expected a file, found a folder", path.string());
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw cannot("read", path);
  std::ostringstream contents;
  contents << file.rdbuf();
  return std::move(contents).str();
}

void replace_file(const fs::path& path, std::initializer_list<std::string_view> pieces) {
  const fs::path target = fs::weakly_canonical(path);  // A link stays a link.
  const TemporaryName temporary(target);
  std::ofstream file(temporary.path(), std::ios::binary);
  for (const std::string_view piece : pieces) file << piece;
  file.close();
  if (!file) throw cannot("write", path);
  fs::rename(temporary.path(), target);
}

void require_replaceable(const fs::path& path) {
  if (!path.has_filename() || (fs::exists(path) && !fs::is_regular_file(path))) {
    throw usage_error("{}: cannot write it: expected the name of a regular file", path.string());
  }
  const TemporaryName probe(path);
  if (!std::ofstream(probe.path())) throw cannot("write", path);
}

}  // namespace tenon::cli
