// Bytes by key, in one folder.
//
// Invariant: `get` returns only bytes that `put` was given under the same key. Every entry holds its whole
// key and a checksum, and appears by a rename. Known gap: the checksum guards against accidents, not against
// someone who may write to the folder.
#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cache/entry.h"
#include "cache/work_lock.h"

namespace sglk::cache {

struct Key {
  std::string label;  // starts the file's name, for people and for `entries`; letters, digits, '_' and '.'
  std::string text;   // everything that the payload depends on
};

class Store {
 public:
  explicit Store(std::filesystem::path folder) : folder_(std::move(folder)) {}

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path path_of(const Key& key) const;

  // Nothing if there is no such file; DamagedEntry if there is one that cannot be used. Never writes.
  std::optional<std::string> get(const Key& key) const;

  // Replaces what was there. Throws std::system_error.
  void put(const Key& key, std::string_view payload) const;

  WorkLock lock(const Key& key, std::chrono::milliseconds patience) const;

  // The entry files whose names start with `prefix`, sorted.
  std::vector<std::filesystem::path> entries(std::string_view prefix = {}) const;

 private:
  std::filesystem::path folder_;
};

// Nothing if there is no such file; DamagedEntry if it is unreadable or not an intact entry.
std::optional<Entry> read_entry(const std::filesystem::path& path);

}  // namespace sglk::cache
