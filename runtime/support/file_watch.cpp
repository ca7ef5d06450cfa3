#include "runtime/support/file_watch.h"

#include <sys/stat.h>

#include <algorithm>

namespace sglk {

FileWatch::FileWatch(const std::vector<std::filesystem::path>& paths) {
  for (const std::filesystem::path& path : paths) files_.emplace_back(path, stamp_of(path));
}

bool FileWatch::has_changed() const {
  return std::ranges::any_of(files_, [](const auto& file) { return stamp_of(file.first) != file.second; });
}

// With the time of the last change, which unlike that of modification cannot be set back.
FileWatch::Stamp FileWatch::stamp_of(const std::filesystem::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return {};
  return {status.st_dev, status.st_ino, static_cast<uint64_t>(status.st_size),
          static_cast<uint64_t>(status.st_ctim.tv_sec), static_cast<uint64_t>(status.st_ctim.tv_nsec)};
}

}  // namespace sglk
