#pragma once

// Where the system finds libraries and programs. Each system implements this header in one file.

#include <filesystem>
#include <string>
#include <vector>

namespace tenon {

using Paths = std::vector<std::filesystem::path>;

// A fixed path of the system's. Tests move them all into a folder, which TENON_SYSTEM_ROOT names.
std::filesystem::path system_path(const std::filesystem::path& absolute);

// Whether the last part of a path matches a pattern with * and ?. Windows ignores case.
bool name_matches(const std::string& pattern, const std::filesystem::path& file);

// The files of a folder whose names match a pattern with * and ?, by name. None if it cannot be read.
Paths files_matching(const std::filesystem::path& folder, const std::string& pattern);

// Every file that SharedLibrary could open for a bare name that matches, in the order of the system's loader.
// Those that this process has loaded come first. A file may be listed under several paths.
Paths libraries_on_search_path(const std::string& pattern);

// Every program that the shell could run for `name`, in its order.
Paths programs_on_search_path(const std::string& name);

// As weakly_canonical, which with MinGW follows no links.
std::filesystem::path with_links_followed(const std::filesystem::path& path, std::error_code& error);

// Keeps the first path to each file.
Paths without_aliases(const Paths& paths);

struct Platform {
  std::string description;  // Such as "Linux 6.8.0-45-generic x86_64".
  int wsl_version = 0;      // Of the Windows Subsystem for Linux; 0 elsewhere.
  bool is_jetson = false;
};

Platform this_platform();

}  // namespace tenon
