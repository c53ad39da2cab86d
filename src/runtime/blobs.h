#pragma once

#include <map>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "base/error.h"
#include "base/hash.h"

namespace tenon::runtime {

// The bulk data of an engine file that is being written. Equal contents share one blob.
class BlobWriter {
 public:
  struct Blob {
    Bytes bytes;
    Hash checksum;
  };

  uint32_t add(const Bytes& bytes) {
    const Hash checksum = hash_of(bytes.span());
    const auto [entry, is_new] = numbers_.try_emplace(checksum, blobs_.size());
    if (is_new) blobs_.push_back({bytes, checksum});
    return entry->second;
  }

  const std::vector<Blob>& blobs() const { return blobs_; }

 private:
  std::vector<Blob> blobs_;
  std::map<Hash, uint32_t> numbers_;
};

inline const Bytes& blob_at(std::span<const Bytes> blobs, uint32_t number) {
  if (number >= blobs.size()) throw bad_input("it refers to blob {}, but has only {}", number, blobs.size());
  return blobs[number];
}

}  // namespace tenon::runtime
