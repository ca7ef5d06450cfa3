#include "tools/simulator/code/elf_image.h"

#include <elf.h>

#include <algorithm>

#include "tools/simulator/support/error.h"

namespace sglk::sim {
namespace {

constexpr u16 kMachineAmdGpu = 224;
constexpr u32 kRelocationRelative64 = 13;
constexpr u64 kImageAlignment = 4096;

template <class Byte>
std::span<Byte> part(std::span<Byte> whole, u64 offset, u64 bytes) {
  if (offset > whole.size() || bytes > whole.size() - offset) {
    fail(Status::kInvalidImage, {"the code object is damaged: a table points outside it"});
  }
  return whole.subspan(offset, bytes);
}

template <class Entry>
std::vector<Entry> table(std::span<const std::byte> file, u64 offset, u64 bytes) {
  std::vector<Entry> entries(bytes / sizeof(Entry));
  std::ranges::copy(part(file, offset, entries.size() * sizeof(Entry)),
                    reinterpret_cast<std::byte*>(entries.data()));
  return entries;
}

void relocate(std::span<std::byte> image, const Elf64_Rela& relocation) {
  if (ELF64_R_TYPE(relocation.r_info) != kRelocationRelative64) {
    fail(Status::kInvalidImage, {"unsupported relocation type ", ELF64_R_TYPE(relocation.r_info)});
  }
  const std::byte* target = image.data() + relocation.r_addend;
  std::memcpy(part(image, relocation.r_offset, sizeof(u64)).data(), static_cast<void*>(&target), sizeof(u64));
}

}  // namespace

std::span<const std::byte> elf_file_at(const void* start) {
  if (std::strncmp(static_cast<const char*>(start), ELFMAG, SELFMAG) != 0) {
    fail(Status::kInvalidImage, {"the code object is not an ELF file"});
  }
  const auto header = read_unaligned<Elf64_Ehdr>(start);
  if (header.e_machine != kMachineAmdGpu) fail(Status::kInvalidImage, {"the ELF file is not for an AMD GPU"});
  // The linker puts the section table last.
  return {static_cast<const std::byte*>(start), header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr)};
}

ElfImage::ElfImage(std::span<const std::byte> file) {
  const auto header = read_unaligned<Elf64_Ehdr>(file.data());
  const auto sections = table<Elf64_Shdr>(file, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));

  u64 extent = 0;
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_flags & SHF_ALLOC) extent = std::max(extent, section.sh_addr + section.sh_size);
  }
  memory_.resize(extent + kImageAlignment);
  const std::span image(memory_.data() + -reinterpret_cast<u64>(memory_.data()) % kImageAlignment, extent);
  for (const Elf64_Shdr& section : sections) {
    if (!(section.sh_flags & SHF_ALLOC) || section.sh_type == SHT_NOBITS) continue;
    std::ranges::copy(part(file, section.sh_offset, section.sh_size),
                      part(image, section.sh_addr, section.sh_size).begin());
  }

  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type == SHT_RELA) {
      for (const auto& entry : table<Elf64_Rela>(file, section.sh_offset, section.sh_size)) {
        relocate(image, entry);
      }
    }
    if (section.sh_type != SHT_SYMTAB) continue;
    const u64 names = sections.at(section.sh_link).sh_offset;
    for (const auto& entry : table<Elf64_Sym>(file, section.sh_offset, section.sh_size)) {
      if (entry.st_size == 0 || entry.st_shndx == SHN_ABS) continue;
      symbols_.push_back({reinterpret_cast<const char*>(part(file, names + entry.st_name, 1).data()),
                          part(image, entry.st_value, entry.st_size),
                          ELF64_ST_TYPE(entry.st_info) == STT_FUNC});
    }
  }
}

const Symbol& ElfImage::symbol(const std::string& name) const {
  const auto found = std::ranges::find(symbols_, name, &Symbol::name);
  if (found == symbols_.end()) fail(Status::kInvalidImage, {"the code object has no symbol ", name});
  return *found;
}

}  // namespace sglk::sim
