// What a 64-bit address means to a kernel. Device memory is host memory at the same address, apart from
// these windows, which lie above anything that a process can map.
#pragma once

#include <vector>

#include "tools/simulator/support/numbers.h"

namespace sglk::sim {

inline constexpr u64 kLdsAperture = u64{1} << 60;
inline constexpr u64 kPrivateAperture = u64{2} << 60;
inline constexpr u64 kAliasOffset = u64{1} << 47;  // low enough for the 48 bits of a buffer resource

// In the last word of a buffer resource: each lane has a part of its own. Only private memory is like that.
inline constexpr u32 kBufferIsPerLane = 1U << 23;

// Host memory that a kernel cannot reach at its host address.
struct MarkedRange {
  u64 start;
  u64 bytes;
  bool is_aliased;  // reachable at start + kAliasOffset; otherwise pageable

  bool contains(u64 address) const { return address - start < bytes; }
};

class AddressSpace {
 public:
  explicit AddressSpace(std::vector<MarkedRange> marked) : marked_(std::move(marked)) {}

  bool is_identity() const { return marked_.empty(); }
  const MarkedRange* range_around(u64 host_address) const;

  std::byte* translate(u64 address) const {
    return is_identity() ? reinterpret_cast<std::byte*>(address) : translate_marked(address);
  }

 private:
  std::byte* translate_marked(u64 address) const;

  std::vector<MarkedRange> marked_;
};

}  // namespace sglk::sim
