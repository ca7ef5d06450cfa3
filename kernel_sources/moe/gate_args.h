#pragma once

#include "kernel_sources/common/row_grid.h"

namespace sglk {

enum class Gate : u8 { kSoftmax, kSigmoid };

// A row too wide for one group of lanes is cut into segments, each with a group of this size.
constexpr int kSegmentLanes = 32;
constexpr int kMaxSegments = 12;

// A lane takes a whole row of up to this many experts, if no more than a few are chosen.
constexpr int kShortRowExperts = 16, kShortRowChoices = 4;

// One of a segment's best experts.
struct alignas(u64) ListedExpert {
  // It loses to any real one.
  static constexpr ListedExpert none() { return {0, ~0U}; }

  u32 score;  // as an integer of the same order
  u32 id;
};

// A layout of 32 lanes is for few rows, so on wave64 it takes the whole wave, with half as many slots.
constexpr int gate_lanes(int lanes, int slots, int wave_size) {
  return lanes == 32 && slots > 2 ? wave_size : lanes;
}

// How many of a lane's experts are neighbours, and come in one access, when rows are aligned for that.
constexpr int gate_pack_size(int experts_per_lane, int element_bytes) {
  const int power_of_two = experts_per_lane & -experts_per_lane, widest = kPackBytes / element_bytes;
  return power_of_two < widest ? power_of_two : widest;
}

constexpr int element_bytes(FloatFormat format) {
  return format == FloatFormat::kF32 ? 4 : 2;
}

struct GateArgs {
  const void* logits;
  const float* bias;  // or null
  u32 row_bytes;      // from one row of logits to the next
  u32 width;          // the number of experts
  u32 choices;
  float cap;  // or zero
  FloatFormat format;
  Gate gate;
  bool aligned;
  bool renormalize;
  bool ranks_halves;  // the logits have 16 bits, and nothing but their order is needed of the whole row
  float* weights;
  i32* experts;
  float reciprocal_of_cap;
  RowGrid grid;
};

}  // namespace sglk
