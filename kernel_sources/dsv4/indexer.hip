// fp8(hadamard(rope(input))) with one scale for each head, which also scales the head's weight.
//
// The transform is a sum-and-difference step on each of a column's seven bits, in any order. Lane l starts
// with packs l and l + 8: bits 0 to 2 and 6 are within the lane, and bits 3 to 5 are the lane's own.
#include "kernel_sources/common/fp8.h"
#include "kernel_sources/dsv4/steps.h"

namespace sglk {

SGLK_DEVICE void transform_within_pack(Columns& x) {
#pragma unroll
  for (int bit = 1; bit < kColumnsPerPack; bit *= 2) {
#pragma unroll
    for (int i = 0; i < kColumnsPerPack; ++i) {
      if (i & bit) continue;
      const float low = x[i], high = x[i + bit];
      x[i] = low + high;
      x[i + bit] = low - high;
    }
  }
}

template <int kLaneBit>
SGLK_DEVICE void transform_across_lanes(Columns& x, u32 lane) {
  const float sign = lane & kLaneBit ? -1.0F : 1.0F;
#pragma unroll
  for (float& value : x.items) value = fused_multiply_add(sign, value, shuffle_xor<kLaneBit>(value));
}

// Does bits 6 and 3, and trades their places: an even lane keeps the sums over bit 6 and sends the
// differences, and an odd lane the reverse. That halves the exchanges, and leaves each lane 16 neighbouring
// columns.
SGLK_DEVICE void transform_and_trade(Columns (&x)[2], u32 lane) {
  const float sign = lane & 1 ? -1.0F : 1.0F;
#pragma unroll
  for (int i = 0; i < kColumnsPerPack; ++i) {
    const float signed_kept = fused_multiply_add(sign, x[0][i], x[1][i]);
    const float received = shuffle_xor<1>(fused_multiply_add(-sign, x[1][i], x[0][i]));
    x[0][i] = fused_multiply_add(sign, signed_kept, received);
    x[1][i] = fused_multiply_add(-sign, received, signed_kept);
  }
}

template <Fp8Format kFormat>
SGLK_DEVICE void dsv4_indexer(const IndexerArgs& args) {
  constexpr int kHalf = kIndexerWidth / 2;
  const LaneGroup<kIndexerLanes> group(args.heads);
  const u64 head_start = u64{group.item} * kIndexerWidth;

  const u32 position = load(args.table.token_positions + group.item / args.heads_per_token);
  const BF16* input = args.input + head_start + group.lane * kColumnsPerPack;
  const Pack<BF16> plain = load_pack<kColumnsPerPack>(input),
                   to_rotate = load_pack<kColumnsPerPack>(input + kHalf);
  const BF16 weight = load(args.weight + group.item);
  const Rotation rotation(args.table, position, group.lane);
  issue_loads();

  Columns x[]{widen(plain), rotation(widen(to_rotate))};
  transform_within_pack(x[0]);
  transform_within_pack(x[1]);
  transform_and_trade(x, group.lane);
#pragma unroll
  for (Columns& pack : x) {
    transform_across_lanes<2>(pack, group.lane);
    transform_across_lanes<4>(pack, group.lane);
  }

  constexpr float kNormaliser = 0.0883883476F;  // 1 / sqrt(128), folded into the scale
  const float largest = maximum(largest_magnitude<kIndexerLanes>(x) * kNormaliser, kLeastMagnitude);
  const float scale = largest * (1.0F / kFp8Limit<kFormat>);
  const auto codes = fp8_in_range<kFormat>(joined_and_scaled(x, kNormaliser * fast_reciprocal(scale)));
  const float scaled_weight = widen(weight) * args.weight_scale * scale;
  // No branch, or the weight would be loaded late: lanes that repeat a head store what it stores.
  store_pack(args.codes + head_start + group.lane % 2 * kHalf + group.lane / 2 * codes.kSize, codes);
  store(args.scaled_weight + group.item, scaled_weight);
}

}  // namespace sglk
