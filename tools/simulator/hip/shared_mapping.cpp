#include "tools/simulator/hip/shared_mapping.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <optional>

#include "tools/simulator/support/error.h"
#include "tools/simulator/support/words.h"

namespace sglk::sim {
namespace {

constexpr u64 kMagic = 0x316d69736b6c6773;  // "sglksim1"
constexpr size_t kPageBytes = 4096;

size_t whole_pages(size_t bytes) {
  return (bytes + kPageBytes - 1) / kPageBytes * kPageBytes;
}

// One line of a process's memory map.
struct MapEntry {
  u64 start = 0;
  u64 end = 0;
  u64 offset = 0;
  u64 inode = 0;
  std::string path;
};

std::optional<MapEntry> shared_entry_around(int process, u64 address) {
  std::ifstream map(concat({"/proc/", process, "/maps"}));
  for (std::string line; std::getline(map, line);) {
    char* rest = line.data();
    const u64 start = std::strtoull(rest, &rest, 16);
    const u64 end = std::strtoull(rest + 1, &rest, 16);
    if (address < start || address >= end) continue;
    const auto fields = words(rest);  // permissions, offset, device, inode, path
    if (fields.size() < 5 || fields[0] != "rw-s") break;
    return MapEntry{start, end, std::stoull(std::string(fields[1]), nullptr, 16),
                    std::stoull(std::string(fields[3])), line.substr(fields[4].data() - line.data())};
  }
  return std::nullopt;
}

MapEntry own_shared_entry_around(const void* address) {
  const auto entry = shared_entry_around(getpid(), reinterpret_cast<u64>(address));
  if (entry) return *entry;
  fail(Status::kInvalidValue, {address,
                               " is in no device allocation. On the simulator, a tensor must be in "
                               "shared memory for this: call share_memory_()"});
}

u64 inode_of(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) ? status.st_ino : 0;
}

// Inode numbers repeat between file systems, so the name has to match too.
int descriptor_behind(const MapEntry& entry) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir("/proc/self/fd"), closedir);
  while (const dirent* item = folder ? readdir(folder.get()) : nullptr) {
    const int descriptor = static_cast<int>(std::strtol(item->d_name, nullptr, 10));
    if (item->d_name[0] == '.' || inode_of(descriptor) != entry.inode) continue;
    std::string target(entry.path.size() + 1, '\0');
    if (readlinkat(dirfd(folder.get()), item->d_name, target.data(), target.size()) < 0) continue;
    if (entry.path == target.c_str()) return descriptor;
  }
  return -1;
}

}  // namespace

SharedMapping::SharedMapping(Descriptor file, u64 offset, size_t bytes)
    : file_(std::move(file)), offset_(offset) {
  const size_t reserved = whole_pages(bytes) + kPageBytes;
  void* start = mmap(nullptr, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED ||
      mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file_.get(), offset) == MAP_FAILED) {
    const char* cause = std::strerror(errno);
    if (start != MAP_FAILED) munmap(start, reserved);
    fail(Status::kOutOfMemory, {"cannot map ", bytes, " bytes: ", cause});
  }
  bytes_ = {static_cast<std::byte*>(start), bytes};
}

SharedMapping::SharedMapping(SharedMapping&& other) noexcept
    : file_(std::move(other.file_)), offset_(other.offset_), bytes_(std::exchange(other.bytes_, {})) {}

SharedMapping::~SharedMapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), whole_pages(bytes_.size()) + kPageBytes);
}

SharedMapping SharedMapping::create(size_t bytes) {
  Descriptor file(memfd_create("sglk-simulator", MFD_CLOEXEC));
  if (!file || ftruncate(file.get(), whole_pages(bytes)) != 0) {
    fail(Status::kOutOfMemory, {"cannot allocate ", bytes, " bytes: ", std::strerror(errno)});
  }
  return {std::move(file), 0, bytes};
}

SharedMapping SharedMapping::import(const IpcHandle& handle) {
  if (handle.magic != kMagic) fail(Status::kInvalidValue, {"these bytes are not an IPC handle"});
  if (handle.process == getpid()) {
    fail(Status::kInvalidContext, {"an IPC handle cannot be opened in the process that made it"});
  }
  const std::string path =
      handle.descriptor >= 0 ? concat({"/proc/", handle.process, "/fd/", handle.descriptor})
                             : shared_entry_around(handle.process, handle.address).value_or(MapEntry{}).path;
  // The descriptor's number may have been reused for anything, so look before opening.
  struct stat status{};
  const bool is_alive = stat(path.c_str(), &status) == 0 && status.st_ino == handle.inode;
  Descriptor file(is_alive ? open(path.c_str(), O_RDWR | O_CLOEXEC) : -1);
  if (!file) {
    fail(Status::kInvalidHandle,
         {"cannot open memory of process ", handle.process, ": it has been freed, or the process has ended"});
  }
  SharedMapping mapping(std::move(file), handle.offset, handle.bytes);
  if (const char* reachable = std::getenv("SGLK_SIM_LINK_BYTES"))
    mapping.cut_off_after(std::strtoull(reachable, nullptr, 10));
  return mapping;
}

void SharedMapping::cut_off_after(size_t bytes) {
  const size_t kept = whole_pages(bytes);
  if (kept >= bytes_.size()) return;
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
  if (mmap(bytes_.data() + kept, bytes_.size() - kept, PROT_READ | PROT_WRITE, kFlags, -1, 0) == MAP_FAILED) {
    fail(Status::kOutOfMemory, {"cannot map ", bytes_.size(), " bytes: ", std::strerror(errno)});
  }
}

IpcHandle SharedMapping::handle() const {
  return {kMagic,
          getpid(),
          file_.get(),
          inode_of(file_.get()),
          offset_,
          bytes_.size(),
          reinterpret_cast<u64>(bytes_.data()),
          {}};
}

std::span<std::byte> foreign_mapping_around(const void* address) {
  const MapEntry entry = own_shared_entry_around(address);
  return {reinterpret_cast<std::byte*>(entry.start), entry.end - entry.start};
}

IpcHandle export_foreign_mapping(const void* address) {
  const MapEntry entry = own_shared_entry_around(address);
  const int descriptor = descriptor_behind(entry);
  if (descriptor < 0 && access(entry.path.c_str(), W_OK) != 0) {
    fail(Status::kInvalidValue,
         {"the shared memory at ", address, " has neither a name nor an open descriptor"});
  }
  return {kMagic, getpid(), descriptor, entry.inode, entry.offset, entry.end - entry.start, entry.start, {}};
}

}  // namespace sglk::sim
