// Runs a launch to its end on the calling thread.
#pragma once

#include "tools/simulator/machine/address_space.h"
#include "tools/simulator/machine/dispatch.h"

namespace sglk::sim {

// Workgroups run one at a time, in an order that the seed chooses. When one waits, another is started beside
// it, up to as many as the device could hold.
void run(const Dispatch& dispatch, const AddressSpace& address_space, u64 seed);

}  // namespace sglk::sim
