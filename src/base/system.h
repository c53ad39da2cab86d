#pragma once

// Every call to the operating system, but for those of the other system_*.h. Each system implements this
// header in files named after it.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace tenon {

// For names and advice that differ. Unlike an #ifdef, it lets every system compile both.
#ifdef _WIN32
inline constexpr bool kOnWindows = true;
#else
inline constexpr bool kOnWindows = false;
#endif

// Maps a whole file, read-only and page-aligned.
Bytes map_file(const std::filesystem::path& path);

// If the bytes are part of a result of map_file, takes them out of this process's resident memory. They stay
// valid, and are read again on use.
void release_pages(const Bytes& bytes);

enum class Durability { kCache, kSurvivesPowerLoss };

// Writes the pieces under a temporary name and renames it, so readers see the old file or the whole new one.
// A link to a file stays a link.
void write_file(const std::filesystem::path& path, std::span<const Bytes> pieces, Durability durability);

// Removes the temporary files of writers that were killed, once they are too old to be any live writer's.
void remove_abandoned_files(const std::filesystem::path& folder);

// A new folder for this user alone, which is removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

class SharedLibrary {
 public:
  // `name` is a path, or a file name for the system to look for. Throws with the loader's reason.
  explicit SharedLibrary(const std::string& name);

  // Null if the library has no such symbol.
  void* find(const char* symbol) const;
  // The file that holds a symbol which it has.
  std::filesystem::path path_of(const char* symbol) const;

 private:
  std::shared_ptr<void> handle_;
};

// The library or program that holds this code.
std::filesystem::path own_binary_path();

std::filesystem::path user_cache_folder();

// An empty variable counts as unset.
std::optional<std::string> environment_variable(const char* name);

// The cores that this process may use.
int usable_cores();

int64_t process_id();
bool process_is_alive(int64_t id);

// Whether `text` matches a pattern with the shell's * and ?.
bool matches_pattern(const std::string& pattern, const std::string& text);

}  // namespace tenon
