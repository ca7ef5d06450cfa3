// Runs vector arithmetic in three steps: gather each source as a row of lanes, apply the operation's lane
// function, and place the result. Only the middle step is compiled for each operation.
#pragma once

#include <array>

#include "tools/simulator/isa/instruction.h"

namespace sglk::sim {

// A wide value takes a low and a high row. A flag is a word of ones or of zeros.
struct LaneRows {
  std::array<std::array<const u32*, 2>, kMaxSources> sources;
  std::array<u32*, 2> result;
  u32* flags;
  u32 immediate;
  u32 lanes;  // a multiple of 32
};

Execute vector_executor(int lanes);

// Runs an instruction together with the next: both read their sources before either writes. This is dual
// issue, and also the two halves of a packed instruction.
Execute vector_pair_executor(int lanes);

// Runs a vector operation on scalar registers.
void execute_on_scalars(Wave& wave, const Instruction& instruction);

}  // namespace sglk::sim
