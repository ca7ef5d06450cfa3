// Memory that other processes can map: a file without a name, or one in /dev/shm, reached through /proc.
#pragma once

#include <array>
#include <span>

#include "runtime/support/descriptor.h"
#include "tools/simulator/support/numbers.h"

namespace sglk::sim {

// The 64 bytes of a hipIpcMemHandle_t.
struct IpcHandle {
  u64 magic;
  i32 process;
  i32 descriptor;  // in that process; negative if the file has to be found by its name
  u64 inode;
  u64 offset;
  u64 bytes;
  u64 address;  // in that process
  std::array<u64, 2> reserved;
};
static_assert(sizeof(IpcHandle) == 64);

// Pages mapped from a file, followed by one that faults, so that an overrun is caught.
class SharedMapping {
 public:
  static SharedMapping create(size_t bytes);
  static SharedMapping import(const IpcHandle& handle);

  SharedMapping(SharedMapping&& other) noexcept;
  ~SharedMapping();

  std::span<std::byte> bytes() const { return bytes_; }
  IpcHandle handle() const;

 private:
  SharedMapping(Descriptor file, u64 offset, size_t bytes);

  // As over a broken link: later pages take writes, which their owner never sees.
  void cut_off_after(size_t bytes);

  Descriptor file_;
  u64 offset_;
  std::span<std::byte> bytes_;
};

// For shared memory that someone else has mapped, such as a PyTorch tensor after share_memory_().
std::span<std::byte> foreign_mapping_around(const void* address);
IpcHandle export_foreign_mapping(const void* address);

}  // namespace sglk::sim
