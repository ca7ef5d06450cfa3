#include "runtime/support/elf_file.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>

namespace sglk {
namespace {

// Bounds on what a damaged header can make us read.
constexpr size_t kMaxTableBytes = size_t{1} << 16;
constexpr size_t kMaxStringBytes = 4096;

}  // namespace

template <class T>
std::vector<T> ElfFile::read_array(size_t offset, size_t count) const {
  if (offset >= file_.size()) return {};
  const std::string bytes = file_.read(offset, std::min(count, kMaxTableBytes / sizeof(T)) * sizeof(T));
  std::vector<T> items(bytes.size() / sizeof(T));
  std::memcpy(items.data(), bytes.data(), items.size() * sizeof(T));
  return items;
}

std::string ElfFile::read_string(size_t offset) const {
  const std::vector<char> bytes = read_array<char>(offset, kMaxStringBytes);
  return {bytes.begin(), std::ranges::find(bytes, '\0')};
}

ElfFile::ElfFile(const std::filesystem::path& path) : file_(path, O_RDONLY) {
  const auto header = read_array<Elf64_Ehdr>(0, 1);
  if (!header.empty() && std::memcmp(header[0].e_ident, ELFMAG, SELFMAG) == 0) {
    segments_ = read_array<Elf64_Phdr>(header[0].e_phoff, header[0].e_phnum);
  }
}

std::string ElfFile::build_id() const {
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type != PT_NOTE) continue;
    const std::vector<char> bytes = read_array<char>(segment.p_offset, segment.p_filesz);
    const std::string_view notes(bytes.data(), bytes.size());
    const size_t alignment = segment.p_align == 8 ? 8 : 4;
    const auto padded = [&](size_t size) { return (size + alignment - 1) / alignment * alignment; };
    for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= notes.size();) {
      Elf64_Nhdr note;
      std::memcpy(&note, &notes[at], sizeof note);
      const size_t body = at + padded(sizeof note + note.n_namesz);
      if (note.n_type == NT_GNU_BUILD_ID && body <= notes.size() &&
          notes.substr(at + sizeof note).starts_with("GNU")) {
        return std::string(notes.substr(body, note.n_descsz));
      }
      at = body + padded(note.n_descsz);
    }
  }
  return {};
}

std::string ElfFile::interpreter() const {
  const auto segment = std::ranges::find(segments_, PT_INTERP, &Elf64_Phdr::p_type);
  return segment == segments_.end() ? "" : read_string(segment->p_offset);
}

std::vector<std::string> ElfFile::dynamic_strings(Elf64_Sxword tag) const {
  const auto dynamic = std::ranges::find(segments_, PT_DYNAMIC, &Elf64_Phdr::p_type);
  if (dynamic == segments_.end()) return {};
  const auto entries = read_array<Elf64_Dyn>(dynamic->p_offset, dynamic->p_filesz / sizeof(Elf64_Dyn));
  const auto table = std::ranges::find(entries, DT_STRTAB, &Elf64_Dyn::d_tag);
  if (table == entries.end()) return {};

  // The table is given by its address in memory.
  const auto holder = std::ranges::find_if(segments_, [&](const Elf64_Phdr& segment) {
    return segment.p_type == PT_LOAD && table->d_un.d_ptr - segment.p_vaddr < segment.p_filesz;
  });
  if (holder == segments_.end()) return {};
  const size_t table_offset = table->d_un.d_ptr - holder->p_vaddr + holder->p_offset;

  std::vector<std::string> strings;
  for (const Elf64_Dyn& entry : entries) {
    if (entry.d_tag == tag) strings.push_back(read_string(table_offset + entry.d_un.d_val));
  }
  return strings;
}

}  // namespace sglk
