#include "cache/store.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "cache/checksum.h"
#include "cache/file.h"

namespace sglk::cache {
namespace {

constexpr std::string_view kEntrySuffix = ".sglk";
constexpr std::string_view kLockSuffix = ".lock";

bool is_label_character(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
         (letter >= '0' && letter <= '9') || letter == '_' || letter == '.' || letter == '-';
}

bool strip_suffix(std::string_view& name, std::string_view suffix) {
  if (!name.ends_with(suffix)) return false;
  name.remove_suffix(suffix.size());
  return true;
}

// Strips a dot and what `to_hex` returns.
bool strip_hash(std::string_view& name) {
  const size_t dot = name.find_last_not_of("0123456789abcdef");
  if (dot == std::string_view::npos || name[dot] != '.' || name.size() - dot - 1 != kHexDigits) return false;
  name = name.substr(0, dot);
  return true;
}

// <label>.<hash>.sglk, alone or followed by .lock or .<hash>.tmp
std::optional<StoredFile> recognize(const std::filesystem::path& path) {
  const std::string whole_name = path.filename();
  std::string_view name = whole_name;
  StoredFile::Kind kind = StoredFile::kEntry;
  if (strip_suffix(name, kLockSuffix)) {
    kind = StoredFile::kLock;
  } else if (strip_suffix(name, kTemporarySuffix)) {
    if (!strip_hash(name)) return std::nullopt;
    kind = StoredFile::kTemporary;
  }
  if (!strip_suffix(name, kEntrySuffix) || !strip_hash(name)) return std::nullopt;
  if (name.empty() || !std::ranges::all_of(name, is_label_character)) return std::nullopt;
  return StoredFile{.path = path, .label = std::string(name), .kind = kind};
}

// `judge` sees the file that is open, so it cannot be swapped for another afterwards.
template <class Judge>
std::optional<Entry> read_judged(const std::filesystem::path& path, int flags, Judge judge) {
  try {
    const File file(path, O_RDONLY | flags);
    const struct stat status = file.status();
    if (S_ISDIR(status.st_mode)) throw DamagedEntry("it is a folder");
    judge(status);
    if (static_cast<size_t>(status.st_size) > kMaxEntryBytes) throw DamagedEntry("too large to be an entry");
    return decode(file.read(0, status.st_size));
  } catch (const std::system_error& error) {
    struct stat status{};
    if (::access(path.c_str(), F_OK) != 0 || error.code() == std::errc::no_such_file_or_directory) {
      return std::nullopt;
    }
    if (::lstat(path.c_str(), &status) == 0 && S_ISLNK(status.st_mode)) judge(status);
    throw UnreadableEntry(error.code().message());
  }
}

}  // namespace

std::filesystem::path Store::path_of(const Key& key) const {
  return folder_ / (key.label + "." + to_hex(checksum(key.text)) + std::string(kEntrySuffix));
}

std::optional<std::string> Store::get(const Key& key) const {
  std::optional<Entry> entry =
      read_judged(path_of(key), trusts_other_users() ? 0 : O_NOFOLLOW, [&](const struct stat& status) {
        if (const auto cause = distrust(status)) throw UntrustedEntry(*cause);
      });
  if (!entry) return std::nullopt;
  if (entry->key != key.text) throw DamagedEntry("it holds another key");
  return std::move(entry->payload);
}

bool Store::trusts_other_users() const {
  struct stat status{};
  return sharing_ == Sharing::kShared && ::stat(folder_.c_str(), &status) == 0 && !(status.st_mode & S_IWOTH);
}

std::optional<std::string> Store::distrust(const struct stat& status) const {
  if (S_ISLNK(status.st_mode)) return trusts_other_users() ? std::nullopt : std::optional("it is a link");
  if (status.st_mode & S_IWOTH) return "anyone may write to it";
  const bool ours = status.st_uid == ::geteuid() || status.st_uid == 0;
  if ((ours && !(status.st_mode & S_IWGRP)) || trusts_other_users()) return std::nullopt;
  return ours ? "its group may write to it" : "it belongs to user " + std::to_string(status.st_uid);
}

std::optional<std::string> Store::distrust(const std::filesystem::path& path) const {
  struct stat status{};
  if ((trusts_other_users() ? ::stat : ::lstat)(path.c_str(), &status) != 0) return std::nullopt;
  return distrust(status);
}

// Returns the mode for a new file: the widest that `get` would trust.
mode_t Store::prepare_folder() const {
  create_folder(folder_, sharing_ == Sharing::kShared ? 0775 : 0755);
  return trusts_other_users() ? 0664 : 0644;
}

void Store::put(const Key& key, std::string_view payload) const {
  replace_file(path_of(key), encode(key.text, payload), prepare_folder());
}

WorkLock Store::lock(const Key& key, std::chrono::milliseconds timeout) const {
  try {
    return {path_of(key) += kLockSuffix, prepare_folder(), timeout};
  } catch (const std::system_error&) {
    return {};  // `put` reports it
  }
}

std::vector<StoredFile> Store::files() const {
  std::error_code error;
  std::filesystem::directory_iterator listing(folder_, error);
  if (error && error != std::errc::no_such_file_or_directory) {
    throw std::system_error(error, "cannot list " + folder_.string());
  }
  std::vector<StoredFile> files;
  for (const auto& file : listing) {
    if (auto stored = recognize(file.path())) files.push_back(std::move(*stored));
  }
  return files;
}

std::optional<Entry> read_entry(const std::filesystem::path& path) {
  return read_judged(path, 0, [](const struct stat&) {});
}

}  // namespace sglk::cache
