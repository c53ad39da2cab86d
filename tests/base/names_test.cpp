#include <gmock/gmock.h>

#include "base/system.h"
#include "base/system_search.h"
#include "support/failures.h"
#include "support/scratch_folder.h"

namespace tenon {
namespace {

TEST(Patterns, AreTheShellsOnEverySystem) {
  for (const char* pattern :
       {"*", "*conv*", "/l?/*.1", "/l[0-9]/*", "/l[!a-z]/*", "*[]1]", "*v*1*", "/l1/conv.1"})
    EXPECT_TRUE(matches_pattern(pattern, "/l1/conv.1")) << pattern;
  for (const char* pattern : {"", "conv*", "*CONV*", "/l[2-9]/*", "/l[!1]/*", "*.1?", "/l[1/*"})
    EXPECT_FALSE(matches_pattern(pattern, "/l1/conv.1")) << pattern;
  EXPECT_TRUE(matches_pattern("a[0]", "a[0]"));
  EXPECT_TRUE(matches_pattern("a[*", "a[0]"));
  EXPECT_TRUE(matches_pattern(R"(a\*)", R"(a\b)"));
}

TEST(Paths, NarrowNamesAreUtf8) {
  const ScratchFolder folder;
  const std::string name = "é 日本 😀.bin";
  write_file(folder / name, std::array{Bytes(name)}, Durability::kCache);
  const Paths found = files_matching(folder.path(), "é*.bin");
  ASSERT_EQ(found.size(), 1);
  EXPECT_TRUE(found[0].filename().u8string() == u8"é 日本 😀.bin");
  EXPECT_EQ(map_file(found[0].string()).text(), name);
}

TEST(Paths, OneFileUnderTwoNamesCountsOnce) {
  const ScratchFolder folder;
  const Paths files{folder.write("a", ""), folder.write("b", "")};
  EXPECT_EQ(without_aliases({files[0], files[1], folder / "./a"}), files);
}

TEST(SharedLibraries, OneThatIsAbsentOrDamagedIsNamed) {
  const ScratchFolder folder;
  for (const std::string& name : {std::string("absent.library"), folder.write("bad.dll", "text").string()})
    EXPECT_TRUE(fails(ErrorKind::kUnavailable, [&] { SharedLibrary{name}; }, {name}));
}

}  // namespace
}  // namespace tenon
