#include "runtime/compiler/fingerprint.h"

#include <fcntl.h>

#include <algorithm>

#include "cache/checksum.h"
#include "cache/file.h"
#include "runtime/support/text.h"

namespace sglk {
namespace {

constexpr size_t kBlockBytes = 4096;
constexpr size_t kBlocks = 64;

}  // namespace

std::string fingerprint(const SharedLibrary& library) {
  if (const std::string id = library.build_id(); !id.empty()) return cache::to_hex(cache::checksum(id));

  // The first block holds the program headers and the last the section headers: every section's size.
  const cache::File file(library.path(), O_RDONLY);
  const size_t size = file.size();
  const size_t last_start = size - std::min(size, kBlockBytes);
  uint64_t hash = 0;
  for (size_t block = 0; block < kBlocks; ++block) {
    hash = cache::checksum(file.read(last_start * block / (kBlocks - 1), kBlockBytes), hash);
  }
  return concat(cache::to_hex(hash), "+", size);
}

}  // namespace sglk
