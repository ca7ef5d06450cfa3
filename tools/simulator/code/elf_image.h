// A code object laid out in memory as a GPU's loader would, so that PC-relative addresses find its data.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/simulator/support/numbers.h"

namespace sglk::sim {

struct Symbol {
  std::string name;
  std::span<const std::byte> bytes;  // within the image
  bool is_function;

  u64 address() const { return reinterpret_cast<u64>(bytes.data()); }
};

// The extent of an ELF file. Like HIP, which is given no length either, this trusts the headers.
std::span<const std::byte> elf_file_at(const void* start);

class ElfImage {
 public:
  explicit ElfImage(std::span<const std::byte> file);
  ElfImage(const ElfImage&) = delete;
  ElfImage& operator=(const ElfImage&) = delete;

  const std::vector<Symbol>& symbols() const { return symbols_; }
  const Symbol& symbol(const std::string& name) const;

 private:
  std::vector<std::byte> memory_;
  std::vector<Symbol> symbols_;
};

}  // namespace sglk::sim
