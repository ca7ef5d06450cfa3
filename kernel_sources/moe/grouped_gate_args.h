#pragma once

#include "kernel_sources/moe/gate_args.h"

namespace sglk {

constexpr int kGroupedGateLanes = 32;

struct GroupedGateArgs {
  Rows logits;  // in bytes
  const float* bias;
  const i32* valid_rows;  // or null
  RowGrid grid;
  u32 groups;
  u32 kept_groups;
  u32 group_size;
  u32 log2_group_lanes;
  FloatFormat format;
  bool aligned;
  bool renormalize;
  u32 choices;  // routed
  u32 columns;  // and shared
  float routed_scale;
  float shared_weight;
  float* weights;
  i32* experts;
};

}  // namespace sglk
