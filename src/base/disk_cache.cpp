#include "base/disk_cache.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "base/system.h"

namespace tenon {
namespace {

constexpr size_t kChecksumDigits = 32;

// With the key, so that a sound entry under another's name is damaged too.
std::string checksum_of(const Hash& key, const Bytes& value) {
  return hash_of(key.to_string() + hash_of(value.span()).to_string()).to_string();
}

}  // namespace

std::optional<Bytes> DiskCache::find(const Hash& key) const {
  Bytes file;
  try {
    file = map_file(path_of(key));
  } catch (const Error&) {
    return std::nullopt;
  }
  if (file.size() < kChecksumDigits) return std::nullopt;
  const Bytes value = Bytes::copy_of(file.span().subspan(kChecksumDigits));
  if (!file.text().starts_with(checksum_of(key, value))) return std::nullopt;
  return value;
}

void DiskCache::store(const Hash& key, const Bytes& value) const {
  std::error_code reported_by_the_write;
  std::filesystem::create_directories(folder_, reported_by_the_write);
  if (!tidied_.exchange(true)) remove_abandoned_files(folder_);
  try {
    write_file(path_of(key), std::array{Bytes(checksum_of(key, value)), value}, Durability::kCache);
  } catch (const Error& error) {
    if (!warned_.exchange(true)) log_.warn("the next build will not be faster: {}", error.what());
  }
}

void DiskCache::erase(const Hash& key) const {
  std::error_code already_gone;
  std::filesystem::remove(path_of(key), already_gone);
}

std::vector<Hash> DiskCache::keys() const {
  std::vector<Hash> found;
  std::error_code then_empty;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, then_empty)) {
    const std::string name = entry.path().filename().string();
    const char* middle = name.data() + name.size() / 2;
    Hash key;
    std::from_chars(name.data(), middle, key.high, 16);
    std::from_chars(middle, name.data() + name.size(), key.low, 16);
    if (key.to_string() == name) found.push_back(key);
  }
  std::ranges::sort(found);
  return found;
}

}  // namespace tenon
