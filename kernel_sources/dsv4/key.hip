// rope(norm(input) * weight) into a cache slot: the plain columns as FP8, in groups of 64 with power-of-two
// scales, and the rotated ones as bfloat16. A lane holds 16 neighbouring columns, which is one pack of FP8.
#include "kernel_sources/common/fp8.h"
#include "kernel_sources/dsv4/steps.h"

namespace sglk {

// The biased exponent of the least power of two that is at least `largest / limit`. Taken from the bits, it
// is exact where a logarithm might be off by one.
SGLK_DEVICE u32 scale_exponent(float largest, float limit) {
  constexpr u32 kOne = 0x3F800000, kMantissa = 0x007FFFFF;
  return (bit_cast<u32>(largest) - bit_cast<u32>(limit) + kOne + kMantissa) >> 23;
}

SGLK_DEVICE void dsv4_key(const KeyArgs& args) {
  constexpr u32 kLaneColumns = kKeyWidth / kKeyLanes, kLanesPerScale = 64 / kLaneColumns;
  constexpr u32 kPlainColumns = kKeyWidth - kRotatedColumns;
  const LaneGroup<kKeyLanes> group(args.tokens);
  const u32 column = group.lane * kLaneColumns;

  const u32 position = load(args.table.token_positions + group.item);
  const u32 slot = load(args.token_slots + group.item);
  const BF16* input = args.input + group.item * args.token_stride + column;
  const Pack<BF16> packs[]{load_pack<kColumnsPerPack>(input),
                           load_pack<kColumnsPerPack>(input + kColumnsPerPack)};
  const Pack<BF16> weights[]{load_pack<kColumnsPerPack>(args.weight + column),
                             load_pack<kColumnsPerPack>(args.weight + column + kColumnsPerPack)};
  const u32 rotated_pack = column % kRotatedColumns / kColumnsPerPack;
  const Rotation rotations[]{{args.table, position, rotated_pack}, {args.table, position, rotated_pack + 1}};
  issue_loads();

  Columns y[]{widen(packs[0]), widen(packs[1])};
  const float factor = inverse_rms<kKeyLanes>(y, args.eps);
#pragma unroll
  for (int pack = 0; pack < 2; ++pack) {
#pragma unroll
    for (int i = 0; i < kColumnsPerPack; ++i) y[pack][i] = y[pack][i] * factor * widen(weights[pack])[i];
  }
  const float largest = maximum(largest_magnitude<kLanesPerScale>(y), kLeastMagnitude);

  if (!group.stores || slot >= args.slots) return;  // a negative slot is a large one here
  u8* page = args.cache + (slot >> args.log2_page_size) * args.page_stride;
  const u64 page_size = u64{1} << args.log2_page_size, offset = slot & (page_size - 1);
  u8* values = page + offset * kKeyValueBytes;
  if (column < kPlainColumns) {
    const u32 exponent = scale_exponent(largest, kFp8Limit<kDeviceFp8Format>);
    const float inverse_scale = bit_cast<float>((2 * 127 - exponent) << 23);
    store_pack(values + column, fp8_in_range<kDeviceFp8Format>(joined_and_scaled(y, inverse_scale)));
    u8* scales = page + page_size * kKeyValueBytes + offset * kKeyScaleBytes;
    if (group.lane % kLanesPerScale == 0)
      store(scales + group.lane / kLanesPerScale, static_cast<u8>(exponent));
  } else {
    BF16* rotated = reinterpret_cast<BF16*>(values + kPlainColumns) + (column - kPlainColumns);
    store_pack(rotated, narrow<BF16>(rotations[0](y[0])));
    store_pack(rotated + kColumnsPerPack, narrow<BF16>(rotations[1](y[1])));
  }
}

}  // namespace sglk
