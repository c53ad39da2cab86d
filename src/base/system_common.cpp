// The parts of system.h and system_search.h that are the same on every system.

#include <algorithm>
#include <chrono>
#include <set>

#include "base/system.h"
#include "base/system_search.h"

namespace tenon {

void remove_abandoned_files(const std::filesystem::path& folder) {
  const auto long_ago = std::filesystem::file_time_type::clock::now() - std::chrono::hours(1);
  std::error_code another_was_first;
  for (const std::filesystem::path& file : files_matching(folder, ".tenon-????????.partial")) {
    if (last_write_time(file, another_was_first) < long_ago) remove(file, another_was_first);
  }
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  remove_all(path_, ignored);
}

std::filesystem::path system_path(const std::filesystem::path& absolute) {
  return environment_variable("TENON_SYSTEM_ROOT").value_or("/") / absolute.relative_path();
}

Paths files_matching(const std::filesystem::path& folder, const std::string& pattern) {
  Paths files;
  std::error_code unreadable;
  for (const std::filesystem::directory_entry& entry :
       std::filesystem::directory_iterator(folder, unreadable)) {
    if (name_matches(pattern, entry) && std::filesystem::is_regular_file(entry.path(), unreadable))
      files.push_back(entry);
  }
  std::ranges::sort(files);
  return files;
}

Paths without_aliases(const Paths& paths) {
  Paths distinct;
  std::set<std::filesystem::path> seen;
  std::error_code unreadable;
  for (const std::filesystem::path& path : paths) {
    if (seen.insert(with_links_followed(path, unreadable)).second || unreadable) distinct.push_back(path);
  }
  return distinct;
}

}  // namespace tenon
