#include <gmock/gmock.h>

#include "base/system.h"
#include "base/system_search.h"
#include "base/win32.h"
#include "support/failures.h"
#include "support/scratch_folder.h"
#include "support/variables.h"

namespace tenon {
namespace {

TEST(Files, OneThatAnotherProgramHoldsStaysAsItIs) {
  const ScratchFolder folder;
  const std::filesystem::path file = folder.write("file", "old");
  const win32::Handle held = win32::owned(
      CreateFileW(file.c_str(), GENERIC_READ, FILE_SHARE_READ, nullptr, OPEN_EXISTING, 0, nullptr));
  EXPECT_TRUE(is_refused([&] { write_file(file, {}, Durability::kCache); },
                         {"cannot write", file.string(), "Windows error 32"}));
  EXPECT_EQ(folder.read("file"), "old");
  EXPECT_EQ(folder.entries(), 1);
}

TEST(Files, ADeviceIsNeitherReadNorReplaced) {
  EXPECT_TRUE(is_refused([] { map_file("NUL"); }, {"not a regular file"}));
  EXPECT_TRUE(is_refused([] { write_file("NUL", {}, Durability::kCache); }, {"not a regular file"}));
}

TEST(SharedLibraries, AreSoughtOnPathInAnyCaseButNeverInTheCurrentFolder) {
  const ScratchFolder folder;
  const std::filesystem::path library = folder.write("NvFake64_12.DLL", "");
  const ScopedVariable path("PATH", ".;;\"" + folder.path().string() + "\"");
  const std::filesystem::path before = std::filesystem::current_path();
  current_path(folder.path());
  EXPECT_THAT(libraries_on_search_path("nvfake64_[0-9]*.dll"), testing::ElementsAre(library));
  current_path(before);
}

}  // namespace
}  // namespace tenon
