// What the three fusions have in common.
#pragma once

#include "kernel_sources/common/arithmetic.h"
#include "kernel_sources/common/pack.h"
#include "kernel_sources/dsv4/dsv4_args.h"

namespace sglk {

// FP8 scales never assume a smaller largest value than this.
constexpr float kLeastMagnitude = 1e-4F;

// A group of lanes and the head, or token, that it works on. In the last wave, groups past the end repeat the
// last item and store the same result: every lane takes part in the exchanges, and no branch follows the
// loads for the compiler to move them into.
template <int kLanes>
struct LaneGroup {
  SGLK_DEVICE explicit LaneGroup(u32 items) {
    const u32 thread = block_index() * kDsv4Threads + thread_index();
    lane = thread % kLanes;
    item = minimum(thread / kLanes, items - 1);
    wave_is_idle = (thread - lane_index()) / kLanes >= items;
  }

  u32 lane;
  u32 item;
  bool wave_is_idle;
};

// The cosines and sines for one run of the rotated columns.
template <int kRun>
class Rotation {
 public:
  SGLK_DEVICE Rotation(const RotationTable& table, u32 position, u32 column)
      : in_table_(position < table.positions),
        entries_(load_pack<kRun>(table.frequencies + u64{in_table_ ? position : 0} * kRotatedColumns +
                                 column % kRotatedColumns)) {}

  // A position outside the table gives NaN, rather than a fault or a plausible value.
  SGLK_DEVICE Pack<float, kRun> operator()(const Pack<float, kRun>& x) const {
    Pack<float, kRun> rotated;
#pragma unroll
    for (int i = 0; i < kRun; i += 2) {
      const float cos = in_table_ ? entries_[i] : not_a_number(), sin = entries_[i + 1];
      rotated[i] = fused_multiply_add(x[i], cos, -x[i + 1] * sin);
      rotated[i + 1] = fused_multiply_add(x[i + 1], cos, x[i] * sin);
    }
    return rotated;
  }

 private:
  bool in_table_;
  Pack<float, kRun> entries_;
};

// 1 / sqrt(mean(x^2) + eps), over the values of all the group's lanes.
template <int kLanes, int kCount>
SGLK_DEVICE float inverse_rms(const Pack<float, kCount>& x, float eps) {
  float squares[2]{};  // two chains of additions, to halve the wait
#pragma unroll
  for (int i = 0; i < kCount; ++i) squares[i % 2] += x[i] * x[i];
  return fast_rsqrt(wave_reduce<kLanes>(squares[0] + squares[1], Sum{}) * (1.0F / (kLanes * kCount)) + eps);
}

// Over the values of all the group's lanes. Magnitudes order as their bits do, and integers reduce faster.
template <int kLanes, int kCount>
SGLK_DEVICE float largest_magnitude(const Pack<float, kCount>& x) {
  float largest[2]{};
#pragma unroll
  for (int i = 0; i < kCount; ++i) largest[i % 2] = maximum(largest[i % 2], magnitude(x[i]));
  return bit_cast<float>(wave_reduce<kLanes>(bit_cast<u32>(maximum(largest[0], largest[1])), Maximum{}));
}

template <int kCount>
SGLK_DEVICE Pack<float, kCount> scaled(Pack<float, kCount> x, float factor) {
#pragma unroll
  for (float& value : x.items) value *= factor;
  return x;
}

}  // namespace sglk
