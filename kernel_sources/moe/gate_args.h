#pragma once

#include "kernel_sources/common/types.h"

namespace sglk {

enum class Gate { kSoftmax, kSigmoid };

// A row is held in registers by a group of lanes, a fixed number of experts in each. This number of lanes
// stands for the whole workgroup, which the host sizes to the row.
constexpr int kWholeBlock = 0;
constexpr int kMostGateThreads = 512;

// How many of a lane's experts are neighbours, and come in one access, when rows are aligned for that.
constexpr int gate_pack_size(int experts_per_lane, int element_bytes) {
  const int power_of_two = experts_per_lane & -experts_per_lane, widest = kPackBytes / element_bytes;
  return power_of_two < widest ? power_of_two : widest;
}

struct GateArgs {
  const void* logits;
  const float* bias;  // or null
  float* weights;
  i32* experts;
  i64 logits_stride;
  u32 rows;
  u32 rows_per_block;
  u32 lanes;    // in a row's group
  u32 width;    // the number of experts
  u32 id_bits;  // enough for every expert that a group has room for
  u32 choices;
  float cap;  // or zero
  float reciprocal_of_cap;
  Gate gate;
  bool renormalize;
  bool packed;
};

}  // namespace sglk
