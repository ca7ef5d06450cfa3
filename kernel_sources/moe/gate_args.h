#pragma once

#include "kernel_sources/common/types.h"

namespace sglk {

enum class Gate : u8 { kSoftmax, kSigmoid };

// A row is held in registers by a group of lanes, a fixed number of experts in each. This number of lanes
// stands for the whole workgroup, which the host sizes to the row.
constexpr int kWholeBlock = 0;
constexpr int kMostGateThreads = 512;

// For groups of any other size.
constexpr int kGateThreads = 128;

// How many of a lane's experts are neighbours, and come in one access, when rows are aligned for that.
constexpr int gate_pack_size(int experts_per_lane, int element_bytes) {
  const int power_of_two = experts_per_lane & -experts_per_lane, widest = kPackBytes / element_bytes;
  return power_of_two < widest ? power_of_two : widest;
}

struct GateArgs {
  const void* logits;
  const float* bias;  // or null
  u32 row_bytes;      // from one row of logits to the next
  u32 rows;
  u32 width;  // the number of experts
  u32 choices;
  float cap;  // or zero
  Gate gate;
  bool packed;
  bool renormalize;
  bool ranks_halves;  // the logits have 16 bits, and nothing but their order is needed of the whole row
  float* weights;
  i32* experts;
  float reciprocal_of_cap;
  u32 lanes;  // in a row's group
};

}  // namespace sglk
