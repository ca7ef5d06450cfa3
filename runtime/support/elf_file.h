#pragma once

#include <elf.h>

#include <filesystem>
#include <string>
#include <vector>

#include "cache/file.h"

namespace sglk {

// Reads a library or a program without loading it. Parts that are missing or damaged come back empty: the
// dynamic linker reports those when the library is used.
class ElfFile {
 public:
  explicit ElfFile(const std::filesystem::path& path);

  const cache::File& file() const { return file_; }

  std::string build_id() const;     // the raw bytes
  std::string interpreter() const;  // the dynamic linker that a program names

  // The dynamic section's strings of one kind, such as DT_NEEDED.
  std::vector<std::string> dynamic_strings(Elf64_Sxword tag) const;

 private:
  template <class T>
  std::vector<T> read_array(size_t offset, size_t count) const;
  std::string read_string(size_t offset) const;

  cache::File file_;
  std::vector<Elf64_Phdr> segments_;
};

}  // namespace sglk
