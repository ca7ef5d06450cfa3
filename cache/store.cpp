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
         (letter >= '0' && letter <= '9') || letter == '_' || letter == '.';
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
std::optional<StoredFile> recognise(const std::filesystem::path& path) {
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

}  // namespace

std::filesystem::path Store::path_of(const Key& key) const {
  return folder_ / (key.label + "." + to_hex(checksum(key.text)) + std::string(kEntrySuffix));
}

std::optional<std::string> Store::get(const Key& key) const {
  std::optional<Entry> entry = read_entry(path_of(key));
  if (!entry) return std::nullopt;
  if (entry->key != key.text) throw DamagedEntry("it holds another key");
  return std::move(entry->payload);
}

void Store::put(const Key& key, std::string_view payload) const {
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  if (error) throw std::system_error(error, "cannot create " + folder_.string());
  replace_file(path_of(key), encode(key.text, payload));
}

WorkLock Store::lock(const Key& key, std::chrono::milliseconds patience) const {
  return {path_of(key) += kLockSuffix, patience};
}

std::vector<StoredFile> Store::files() const {
  std::error_code error;
  std::filesystem::directory_iterator listing(folder_, error);
  if (error && error != std::errc::no_such_file_or_directory) {
    throw std::system_error(error, "cannot list " + folder_.string());
  }
  std::vector<StoredFile> files;
  for (const auto& file : listing) {
    if (auto stored = recognise(file.path())) files.push_back(std::move(*stored));
  }
  return files;
}

std::optional<Entry> read_entry(const std::filesystem::path& path) {
  try {
    const File file(path, O_RDONLY);
    const size_t size = file.size();
    if (size > kMaxEntryBytes) throw DamagedEntry("too large to be an entry");
    return decode(file.read(0, size));
  } catch (const std::system_error& error) {
    if (::access(path.c_str(), F_OK) != 0 || error.code() == std::errc::no_such_file_or_directory) {
      return std::nullopt;
    }
    throw DamagedEntry("unreadable: " + error.code().message());
  }
}

}  // namespace sglk::cache
