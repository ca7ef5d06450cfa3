// fp8(hadamard(rope(input))) with one scale for each head, which also scales the head's weight.
//
// The transform is a sum-and-difference step on each of a column's seven bits, in any order. A lane starts
// with one run from each half of the head: the lowest bits and the top one are within the lane, and the bits
// between are the lane's own number.
#include "kernel_sources/common/fp8.h"
#include "kernel_sources/common/row.h"
#include "kernel_sources/dsv4/rotation.h"

namespace sglk {

template <int kRun>
SGLK_DEVICE Floats<kRun> transformed_within_run(Floats<kRun> x) {
#pragma unroll
  for (int bit = 1; bit < kRun; bit *= 2) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      if (i & bit) continue;
      const float low = x[i], high = x[i + bit];
      x[i] = low + high;
      x[i + bit] = low - high;
    }
  }
  return x;
}

// Does the top bit and the lane's lowest, and trades their places: an even lane keeps the sums over the top
// bit and sends the differences, and an odd lane the reverse. That halves the exchanges, and leaves each lane
// with neighbouring columns.
template <int kRun>
SGLK_DEVICE Floats<2 * kRun> transformed_and_traded(const Floats<kRun>& low, const Floats<kRun>& high,
                                                    u32 lane) {
  const float sign = lane & 1 ? -1.0F : 1.0F;
  Floats<2 * kRun> x;
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    const float signed_kept = fma(sign, low[i], high[i]);
    const float received = shuffle_xor<1>(fma(-sign, high[i], low[i]));
    x[i] = fma(sign, signed_kept, received);
    x[i + kRun] = fma(-sign, received, signed_kept);
  }
  return x;
}

template <int kLaneBit, int kLanes, int kCount>
SGLK_DEVICE void transform_across_lanes(Floats<kCount>& x, u32 lane) {
  if constexpr (kLaneBit < kLanes) {
    const float sign = lane & kLaneBit ? -1.0F : 1.0F;
#pragma unroll
    for (float& value : x.items) value = fma(sign, value, shuffle_xor<kLaneBit>(value));
    transform_across_lanes<2 * kLaneBit, kLanes>(x, lane);
  }
}

template <Fp8Format kFormat, int kColumns>
SGLK_DEVICE void dsv4_indexer(const IndexerArgs& args) {
  constexpr int kLanes = kIndexerWidth / kColumns, kRun = kColumns / 2, kHalf = kIndexerWidth / 2;
  const RowGroup<kLanes> group(args.grid);
  if (group.wave_is_idle) return;
  const u64 head_start = u64{group.row} * kIndexerWidth;

  const u32 position = load(args.table.token_positions + group.row / args.heads_per_token);
  const BF16* input = args.input + head_start + group.lane * kRun;
  const auto plain = load_pack<kRun>(input), to_rotate = load_pack<kRun>(input + kHalf);
  const BF16 weight = load(args.weight + group.row);
  const Rotation<kRun> rotation(args.table, position, group.lane * kRun);
  issue_loads();

  auto y = transformed_and_traded(transformed_within_run(widen(plain)),
                                  transformed_within_run(rotation(widen(to_rotate))), group.lane);
  transform_across_lanes<2, kLanes>(y, group.lane);

  constexpr float kNormalizer = 0.0883883476F;  // 1 / sqrt(128), folded into the scale
  const float largest = maximum(max_abs<kLanes>(y) * kNormalizer, kMinMagnitude);
  // The maximum ignores NaN. The transform has spread any NaN or infinity to y[0], which makes the scale NaN.
  const float scale = fma(y[0], 0.0F, largest * (1.0F / fp8_limit(kFormat)));
  const auto codes = fp8_in_range<kFormat>(y * (kNormalizer * fast_reciprocal(scale)));
  store_pack(args.codes + head_start + group.lane % 2 * kHalf + group.lane / 2 * codes.kSize, codes);
  store(args.scaled_weight + group.row, widen(weight) * args.weight_scale * scale);
}

}  // namespace sglk
