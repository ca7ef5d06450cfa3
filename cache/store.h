// Bytes by key, in one folder.
//
// Invariant: `get` returns only bytes that `put` was given under the same key. Every entry holds its whole
// key and a checksum, and appears by a rename. A checksum stops accidents only, so `get` also refuses
// files that a stranger could have written: see `Sharing`.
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
  std::string label;  // starts the file's name, for people and for `files`; letters, digits, and "_.-"
  std::string text;   // everything that the payload depends on
};

// A file that a store made. The last two kinds outlive only a process that was killed.
struct StoredFile {
  enum Kind { kEntry, kLock, kTemporary };

  std::filesystem::path path;
  std::string label;
  Kind kind;
};

enum class Sharing {
  // Only this user's and root's files are trusted, and only if nobody else may write to them.
  kPrivate,
  // Whoever may write to the folder is trusted, unless that is everyone: then it counts as private.
  kShared,
};

class Store {
 public:
  Store(std::filesystem::path folder, Sharing sharing) : folder_(std::move(folder)), sharing_(sharing) {}

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path path_of(const Key& key) const;

  // Nothing if there is no such file; UnusableEntry if there is one that cannot be used. Never writes.
  std::optional<std::string> get(const Key& key) const;

  // Why `get` would refuse this file of the folder whatever it held, if it would.
  std::optional<std::string> distrust(const std::filesystem::path& path) const;

  // Replaces what was there. Throws std::system_error.
  void put(const Key& key, std::string_view payload) const;

  WorkLock lock(const Key& key, std::chrono::milliseconds timeout) const;

  // The files that are named as a store names them, in no order. Throws std::system_error, unless the folder
  // is merely absent.
  std::vector<StoredFile> files() const;

 private:
  bool trusts_other_users() const;
  std::optional<std::string> distrust(const struct stat& status) const;
  mode_t prepare_folder() const;

  std::filesystem::path folder_;
  Sharing sharing_;
};

// Nothing if there is no such file; UnusableEntry if it is unreadable or damaged. It is not judged for trust.
std::optional<Entry> read_entry(const std::filesystem::path& path);

}  // namespace sglk::cache
