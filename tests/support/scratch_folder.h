#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "base/system.h"

namespace tenon {

// A new folder that is removed with all that it holds.
class ScratchFolder {
 public:
  ScratchFolder() { create_directory(path_); }

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

  int64_t entries() const { return std::distance(std::filesystem::directory_iterator(path_), {}); }

  std::filesystem::path write(const std::string& name, const std::string& contents) const {
    std::ofstream(path_ / name, std::ios::binary) << contents;
    return path_ / name;
  }

  std::string read(const std::string& name) const {
    std::ifstream file(path_ / name, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

 private:
  TemporaryFolder parent_;
  std::filesystem::path path_ = parent_.path() / "tenon test é";
};

}  // namespace tenon
