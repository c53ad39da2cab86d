#include <sys/resource.h>
#include <sys/stat.h>

#include <array>
#include <csignal>

#include "base/system.h"
#include "support/failures.h"
#include "support/scratch_folder.h"

namespace tenon {
namespace {

// While it lives, a file cannot grow past a few bytes.
class FullDisk {
 public:
  FullDisk() : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &limit_);
    const rlimit small{8, limit_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
  }
  ~FullDisk() {
    setrlimit(RLIMIT_FSIZE, &limit_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit limit_{};
};

TEST(Files, AFailedWriteLeavesTheOldFileAndNothingElse) {
  const ScratchFolder folder;
  folder.write("file", "old");
  const auto write_too_much = [&] {
    const FullDisk full;
    write_file(folder / "file", std::array{Bytes(std::string(100, 'x'))}, Durability::kSurvivesPowerLoss);
  };
  EXPECT_TRUE(fails(ErrorKind::kUnavailable, write_too_much, {"cannot write", (folder / "file").string()}));
  EXPECT_EQ(folder.read("file"), "old");
  EXPECT_EQ(folder.entries(), 1);
}

TEST(Files, ALinkStaysALink) {
  const ScratchFolder folder;
  std::filesystem::create_symlink(folder.write("file", "old"), folder / "link");
  write_file(folder / "link", std::array{Bytes(std::string("new"))}, Durability::kSurvivesPowerLoss);
  EXPECT_TRUE(std::filesystem::is_symlink(folder / "link"));
  EXPECT_EQ(folder.read("file"), "new");
}

TEST(Files, APipeIsNeitherReadNorReplaced) {
  const ScratchFolder folder;
  const std::filesystem::path pipe = folder / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  EXPECT_TRUE(is_refused([&] { map_file(pipe); }, {pipe.string(), "not a regular file"}));
  EXPECT_TRUE(is_refused([&] { write_file(pipe, {}, Durability::kSurvivesPowerLoss); },
                         {pipe.string(), "not a regular file"}));
  EXPECT_TRUE(std::filesystem::is_fifo(pipe));
}

}  // namespace
}  // namespace tenon
