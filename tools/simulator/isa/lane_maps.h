// The fixed patterns in which lanes exchange values.
#pragma once

#include <memory>

#include "tools/simulator/isa/statement.h"

namespace sglk::sim {

// Consumes the DPP modifiers. Null if there are none.
std::shared_ptr<const LaneMap> take_dpp(Statement& statement);

// `pattern` is the offset field of ds_swizzle_b32. Null for the rotate and FFT modes.
std::shared_ptr<const LaneMap> swizzle_map(u16 pattern);

}  // namespace sglk::sim
