#include <array>
#include <thread>

#include "base/disk_cache.h"
#include "base/system.h"
#include "support/failures.h"
#include "support/scratch_folder.h"

namespace tenon {
namespace {

void write_text(const std::filesystem::path& path, const std::string& text) {
  write_file(path, std::array{Bytes(text)}, Durability::kSurvivesPowerLoss);
}

TEST(Files, AMappedFileOutlivesItsReplacement) {
  const ScratchFolder folder;
  Bytes old = map_file(folder.write("file", "old"));
  write_file(folder / "file", std::array{Bytes(std::string("ne")), Bytes(), Bytes(std::string("w"))},
             Durability::kCache);
  release_pages(old);
  EXPECT_EQ(old.text(), "old");
  EXPECT_EQ(folder.read("file"), "new");
  if (kOnWindows) old = {};  // There a file may keep a name for as long as it is mapped.
  EXPECT_EQ(folder.entries(), 1);
}

TEST(Files, AWriteRemovesOnlyTheTemporaryFilesThatNoWriterCanStillHave) {
  const ScratchFolder folder;
  const auto yesterday = std::filesystem::file_time_type::clock::now() - std::chrono::hours(24);
  for (const char* old : {".tenon-0123abcd.partial", "download.partial"})
    std::filesystem::last_write_time(folder.write(old, "old"), yesterday);
  folder.write(".tenon-4567cdef.partial", "being written");
  write_text(folder / "file", "new");
  EXPECT_FALSE(std::filesystem::exists(folder / ".tenon-0123abcd.partial"));
  EXPECT_EQ(folder.entries(), 3);
}

TEST(Files, OnlyRegularFilesAreReadOrReplaced) {
  const ScratchFolder folder;
  EXPECT_TRUE(is_refused([&] { map_file(folder.path()); }, {folder.path().string(), "not a regular file"}));
  EXPECT_TRUE(
      is_refused([&] { write_text(folder.path(), "new"); }, {folder.path().string(), "not a regular file"}));
  EXPECT_TRUE(is_refused([&] { map_file(folder / "absent"); }, {"absent", "No such file"}));
  EXPECT_TRUE(is_refused([&] { write_text(folder / "absent/file", ""); }, {"absent/file", "No such file"}));
  EXPECT_EQ(map_file(folder.write("empty", "")).size(), 0);
}

class DiskCacheTest : public testing::Test {
 protected:
  const ScratchFolder folder_;
  int warnings_ = 0;
  const Log log_{{.on_log = [this](LogLevel /*level*/, std::string_view /*message*/) { ++warnings_; }}};
  const DiskCache cache_{folder_ / "cache", log_};
  const Hash key_ = hash_of("key");
  const Bytes value_{std::string("value")};
};

TEST_F(DiskCacheTest, FindsWhatWasStoredUntilItIsErased) {
  EXPECT_FALSE(cache_.find(key_));
  cache_.store(key_, value_);
  EXPECT_TRUE(DiskCache(folder_ / "cache", log_).find(key_) == value_);
  EXPECT_FALSE(cache_.find(hash_of("another key")));
  cache_.erase(key_);
  EXPECT_FALSE(cache_.find(key_));
}

TEST_F(DiskCacheTest, ADamagedEntryIsAMissingOne) {
  cache_.store(key_, value_);
  const std::string name = "cache/" + key_.to_string();
  const std::string sound = folder_.read(name);
  for (size_t position = 0; position < sound.size(); ++position) {
    std::string flipped = sound;
    flipped[position] ^= 1;
    for (const std::string& damaged : {flipped, sound.substr(0, position)}) {
      folder_.write(name, damaged);
      ASSERT_FALSE(cache_.find(key_)) << position;
    }
  }
  cache_.store(key_, value_);
  EXPECT_TRUE(cache_.find(key_) == value_);
}

TEST_F(DiskCacheTest, AnEntryUnderAnothersNameIsAMissingOne) {
  cache_.store(key_, value_);
  std::filesystem::copy(cache_.path_of(key_), cache_.path_of(hash_of("another key")));
  EXPECT_FALSE(cache_.find(hash_of("another key")));
}

TEST_F(DiskCacheTest, AFolderThatCannotBeWrittenCostsOneWarning) {
  folder_.write("cache", "a file in its place");
  cache_.store(key_, value_);
  cache_.store(key_, value_);
  EXPECT_EQ(warnings_, 1);
  EXPECT_FALSE(cache_.find(key_));
}

TEST_F(DiskCacheTest, ReadersSeeWholeEntriesWhileOthersWrite) {
  std::vector<std::jthread> threads;
  for (const char letter : {'a', 'b', 'c', 'd'}) {
    threads.emplace_back([&, letter] {
      for (int round = 0; round < 30; ++round) {
        cache_.store(key_, Bytes(std::string(50000, letter)));
        const Bytes found = cache_.find(key_).value_or(value_);
        ASSERT_TRUE(found.text() == std::string(50000, found.text()[0]));
      }
    });
  }
}

}  // namespace
}  // namespace tenon
