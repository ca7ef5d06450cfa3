#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <utility>
#include <vector>

namespace sglk {

// Tells whether any of some paths has since been removed, rewritten, or pointed at another file.
class FileWatch {
 public:
  explicit FileWatch(const std::vector<std::filesystem::path>& paths);

  bool has_changed() const;

 private:
  using Stamp = std::array<uint64_t, 5>;

  static Stamp stamp_of(const std::filesystem::path& path);

  std::vector<std::pair<std::filesystem::path, Stamp>> files_;
};

}  // namespace sglk
