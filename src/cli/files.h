#pragma once

#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>

namespace tenon::cli {

std::string read_file(const std::filesystem::path& path);

// Writes under a temporary name and renames, so that a failure leaves an earlier file as it was.
void replace_file(const std::filesystem::path& path, std::initializer_list<std::string_view> pieces);

// Throws unless `path` can be replaced, so that a mistake shows before a long build instead of after it.
void require_replaceable(const std::filesystem::path& path);

}  // namespace tenon::cli
