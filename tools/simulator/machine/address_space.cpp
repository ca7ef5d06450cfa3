#include "tools/simulator/machine/address_space.h"

#include "tools/simulator/support/error.h"

namespace sglk::sim {

const MarkedRange* AddressSpace::range_around(u64 host_address) const {
  for (const MarkedRange& range : marked_) {
    if (range.contains(host_address)) return &range;
  }
  return nullptr;
}

std::byte* AddressSpace::translate_marked(u64 address) const {
  if (const MarkedRange* range = range_around(address)) {
    fail(Status::kIllegalAddress,
         {hex(address), range->is_aliased ? " is the host address of memory that has another on the device"
                                          : " is pageable host memory"});
  }
  const MarkedRange* aliased = range_around(address - kAliasOffset);
  return reinterpret_cast<std::byte*>(aliased != nullptr && aliased->is_aliased ? address - kAliasOffset
                                                                                : address);
}

}  // namespace sglk::sim
