// The memory that has been allocated, imported, registered or marked. Any other host memory counts as device
// memory too, which is how CPU tensors reach kernels.
#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "tools/simulator/hip/shared_mapping.h"
#include "tools/simulator/machine/address_space.h"
#include "tools/simulator/support/random.h"

namespace sglk::sim {

class MemoryRegistry {
 public:
  enum class Kind { kDevice, kHost, kImported };

  void* allocate(Kind kind, size_t bytes, Random garbage);
  void* import(const IpcHandle& handle);
  void release(Kind kind, void* base);
  size_t live_count() const;

  std::span<std::byte> allocation_around(const void* address) const;
  IpcHandle export_around(const void* address) const;

  void register_host(void* memory, size_t bytes);
  void unregister_host(void* memory);
  void mark(const MarkedRange& range);
  void forget(const void* memory);
  void* device_address_of(void* host) const;
  // Copies and memsets take host and device addresses alike.
  std::byte* host_address_of(const void* either) const;
  AddressSpace address_space() const;

 private:
  struct Allocation {
    Kind kind;
    SharedMapping mapping;
  };

  void* keep(Kind kind, SharedMapping mapping);
  const Allocation* find(const void* address) const;
  bool is_registered(u64 address) const;

  mutable std::mutex mutex_;
  std::map<u64, Allocation> allocations_;
  std::map<u64, u64> registered_;  // start to end
  std::vector<MarkedRange> marked_;
};

}  // namespace sglk::sim
