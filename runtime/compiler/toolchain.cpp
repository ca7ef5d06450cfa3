#include "runtime/compiler/toolchain.h"

#include <algorithm>
#include <set>

#include "cache/checksum.h"
#include "runtime/support/elf_file.h"
#include "runtime/support/environment.h"
#include "runtime/support/library_search.h"
#include "runtime/support/text.h"

namespace sglk {
namespace {

constexpr size_t kBlockBytes = 4096;
constexpr size_t kBlocks = 64;

// A library's ELF build-id, or for want of one its size and a hash of sampled blocks. Hashing all of LLVM
// would add a third of a second to every start.
std::string fingerprint(const std::filesystem::path& library) {
  const ElfFile elf(library);
  if (const std::string id = elf.build_id(); !id.empty()) return cache::to_hex(cache::checksum(id));

  // The first block holds the program headers and the last the section headers: every section's size.
  const size_t size = elf.file().size();
  const size_t last_start = size - std::min(size, kBlockBytes);
  uint64_t hash = 0;
  for (size_t block = 0; block < kBlocks; ++block) {
    hash = cache::checksum(elf.file().read(last_start * block / (kBlocks - 1), kBlockBytes), hash);
  }
  return concat(cache::to_hex(hash), "+", size);
}

// "libstdc++" for "/lib/libstdc++.so.6.0.30".
std::string stem_of(const std::filesystem::path& library) {
  const std::string name = library.filename();
  return name.substr(0, name.find(".so"));
}

}  // namespace

std::vector<std::string> preloads_needed_by(const Toolchain& toolchain) {
  std::string list = environment_text("LD_PRELOAD").value_or("");
  std::ranges::replace(list, ' ', ':');
  std::vector<std::string> preloads = split(list, ':');
  if (preloads.empty()) return {};

  std::set<std::string> needed;
  for (const auto& library : toolchain.libraries) {
    for (const std::string& name : ElfFile(library).dynamic_strings(DT_NEEDED)) needed.insert(stem_of(name));
  }
  // Another copy of one of these is not the compiler that the key names.
  for (const auto& library : toolchain.libraries) needed.erase(stem_of(library));
  std::erase_if(preloads, [&](const std::string& preload) { return !needed.contains(stem_of(preload)); });
  return preloads;
}

Toolchain hiprtc() {
  // Parsing the built-in header is nine tenths of a small compile. The option is marked for removal.
  constexpr const char* kNoBuiltinHeader = "--hiprtc-no-builtin-header";
  const RocmCompiler rocm = find_rocm_compiler();
  std::vector<std::filesystem::path> libraries{rocm.hiprtc, rocm.comgr};
  if (rocm.llvm) libraries.push_back(*rocm.llvm);
  return {
      .interface = "hiprtc",
      .libraries = libraries,
      .files = FileWatch(libraries),
      // hiprtcVersion has said 9.0 for years, and LLVM can be upgraded on its own: only the files tell.
      .identity = concat("hiprtc:", fingerprint(rocm.hiprtc), " comgr:", fingerprint(rocm.comgr),
                         rocm.llvm ? " llvm:" + fingerprint(*rocm.llvm) : ""),
      .target_option = "--offload-arch=",
      .options =
          {
              "-O3",
              "-std=c++17",
              kNoBuiltinHeader,
              "-nogpuinc",
              "-nostdinc",
              "-nogpulib",                // no kernel calls the device libraries, and they are slow to link
              "-fuse-cuid=none",          // the same bytes every time
              "-mcode-object-version=5",  // loads on every ROCm 6 and later
          },
      .dispensable_option = kNoBuiltinHeader,
      .variables = {"GPU_ENABLE_WGP_MODE", "HIPRTC_COMPILE_OPTIONS_APPEND", "HIPRTC_LINK_OPTIONS_APPEND"},
  };
}

Toolchain nvrtc() {
  const std::vector<std::filesystem::path> libraries = find_nvrtc();
  return {.interface = "nvrtc",
          .libraries = libraries,
          .files = FileWatch(libraries),
          .identity = "nvrtc:" + fingerprint(libraries.front()),
          .target_option = "--gpu-architecture=",
          .options = {"--std=c++17", "--device-as-default-execution-space"}};
}

}  // namespace sglk
