#pragma once

#include <optional>
#include <string>

#include "base/disk_cache.h"
#include "builder/site.h"

namespace tenon::builder {

// What earlier builds on this kind of device learned: which tactic won, and which one they did not survive.
class TuningCache {
 public:
  explicit TuningCache(const Site& site);

  // Covers all that decides which tactic is the best.
  Hash key_of(const ir::Task& task, const ir::Bindings& bindings) const;

  std::optional<std::string> winner(const Hash& key) const;
  void store_winner(const Hash& key, const std::string& name) const { winners_.store(key, Bytes(name)); }

  // A tactic is journalled from before its first launch until it has been checked. A fault that takes the
  // process or the device with it leaves the entry behind.
  void begin_launch(const Hash& key, const std::string& tactic) const;
  void end_launch(const Hash& key, const std::string& tactic) const { journal_.erase(entry_of(key, tactic)); }
  // The entry's file, if a process that has ended left one.
  std::optional<std::filesystem::path> unfinished_launch(const Hash& key, const std::string& tactic) const;

 private:
  static Hash entry_of(const Hash& key, const std::string& tactic) {
    return hash_of(key.to_string() + tactic);
  }

  std::string circumstances_;
  DiskCache winners_, journal_;
};

}  // namespace tenon::builder
