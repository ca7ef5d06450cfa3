// What the three fusions have in common.
#pragma once

#include "kernel_sources/common/arithmetic.h"
#include "kernel_sources/common/pack.h"
#include "kernel_sources/dsv4/dsv4_args.h"

namespace sglk {

constexpr int kColumnsPerPack = 8;
using Columns = Pack<float, kColumnsPerPack>;

// FP8 scales never assume a smaller largest value than this.
constexpr float kLeastMagnitude = 1e-4F;

// A group of lanes and the head, or token, that it works on. Groups past the end repeat the last one and
// store nothing, so that every lane takes part in the wave's exchanges.
template <int kLanes>
struct LaneGroup {
  SGLK_DEVICE explicit LaneGroup(u32 items) {
    const u32 wanted = block_index() * (kDsv4Threads / kLanes) + thread_index() / kLanes;
    item = minimum(wanted, items - 1);
    stores = wanted < items;
  }

  u32 lane = thread_index() % kLanes;
  u32 item;
  bool stores;
};

// The cosines and sines for one pack of the rotated columns.
class Rotation {
 public:
  // A position outside the table gives NaN, rather than a fault or a plausible value.
  SGLK_DEVICE Rotation(const RotationTable& table, u32 position, u32 pack)
      : in_table_(position < table.positions) {
    const float* first =
        table.frequencies + u64{in_table_ ? position : 0} * kRotatedColumns + pack * kColumnsPerPack;
    halves_[0] = load_pack<4>(first);
    halves_[1] = load_pack<4>(first + 4);
  }

  SGLK_DEVICE Columns operator()(const Columns& x) const {
    Columns rotated;
#pragma unroll
    for (int i = 0; i < kColumnsPerPack; i += 2) {
      const float cos = in_table_ ? halves_[i / 4][i % 4] : not_a_number(), sin = halves_[i / 4][i % 4 + 1];
      rotated[i] = x[i] * cos - x[i + 1] * sin;
      rotated[i + 1] = x[i] * sin + x[i + 1] * cos;
    }
    return rotated;
  }

 private:
  bool in_table_;
  Pack<float, 4> halves_[2];
};

// 1 / sqrt(mean(x^2) + eps), over the packs of all the group's lanes.
template <int kLanes, int kPacks>
SGLK_DEVICE float inverse_rms(const Columns (&x)[kPacks], float eps) {
  float squares[2]{};  // two chains of additions, to halve the wait
#pragma unroll
  for (int i = 0; i < kPacks * kColumnsPerPack; ++i) {
    const float value = x[i / kColumnsPerPack][i % kColumnsPerPack];
    squares[i % 2] += value * value;
  }
  constexpr float kShare = 1.0F / (kLanes * kPacks * kColumnsPerPack);
  return fast_rsqrt(wave_reduce<kLanes>(squares[0] + squares[1], Sum{}) * kShare + eps);
}

// Over two packs of each of the group's lanes.
template <int kLanes>
SGLK_DEVICE float largest_magnitude(const Columns (&x)[2]) {
  float largest[2]{};
#pragma unroll
  for (int i = 0; i < 2 * kColumnsPerPack; ++i)
    largest[i % 2] = maximum(largest[i % 2], magnitude(x[i % 2][i / 2]));
  return wave_reduce<kLanes>(maximum(largest[0], largest[1]), Maximum{});
}

// Two packs end to end, times `factor`.
SGLK_DEVICE Pack<float, 2 * kColumnsPerPack> joined_and_scaled(const Columns (&x)[2], float factor) {
  Pack<float, 2 * kColumnsPerPack> joined;
#pragma unroll
  for (int i = 0; i < joined.kSize; ++i) joined[i] = x[i / kColumnsPerPack][i % kColumnsPerPack] * factor;
  return joined;
}

}  // namespace sglk
