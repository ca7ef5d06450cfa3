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
  std::filesystem::create_directories(folder_);
  replace_file(path_of(key), encode(key.text, payload));
}

WorkLock Store::lock(const Key& key, std::chrono::milliseconds patience) const {
  return {path_of(key) += kLockSuffix, patience};
}

std::vector<std::filesystem::path> Store::entries(std::string_view prefix) const {
  std::vector<std::filesystem::path> paths;
  std::error_code no_such_folder;
  for (const auto& file : std::filesystem::directory_iterator(folder_, no_such_folder)) {
    const std::string name = file.path().filename();
    if (name.starts_with(prefix) && name.ends_with(kEntrySuffix)) paths.push_back(file.path());
  }
  std::ranges::sort(paths);
  return paths;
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
