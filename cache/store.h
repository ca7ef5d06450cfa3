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
  std::string label;  // starts the file's name, for people and for `files`; letters, digits, '_' and '.'
  std::string text;   // everything that the payload depends on
};

// A file that a store made. The last two kinds outlive only a process that was killed.
struct StoredFile {
  enum Kind { kEntry, kLock, kTemporary };

  std::filesystem::path path;
  std::string label;
  Kind kind;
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

  // The files that are named as a store names them, in no order. Throws std::system_error, unless the folder
  // is merely absent.
  std::vector<StoredFile> files() const;

 private:
  std::filesystem::path folder_;
};

// Nothing if there is no such file; DamagedEntry if it is unreadable or not an intact entry.
std::optional<Entry> read_entry(const std::filesystem::path& path);

}  // namespace sglk::cache
