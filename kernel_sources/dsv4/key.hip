// rope(norm(input) * weight) into a cache slot: the plain columns as FP8, in groups of 64 with power-of-two
// scales, and the rotated ones as bfloat16.
//
// A lane holds 16 neighbouring columns, which make one pack of FP8. It also rotates one pair, rather than
// leave all that to the last four lanes and have every lane pay for their registers.
#include "kernel_sources/common/fp8.h"
#include "kernel_sources/dsv4/steps.h"

namespace sglk {

// The biased exponent of the least power of two that is at least `largest / limit`. Taken from the bits, it
// is exact where a logarithm might be off by one.
SGLK_DEVICE u32 scale_exponent(float largest, float limit) {
  constexpr u32 kOne = 0x3F800000, kMantissa = 0x007FFFFF;
  return (bit_cast<u32>(largest) - bit_cast<u32>(limit) + kOne + kMantissa) >> 23;
}

template <int kCount>
SGLK_DEVICE Pack<float, kCount> weighted(const Pack<BF16, kCount>& x, float factor,
                                         const Pack<BF16, kCount>& weights) {
  auto y = scaled(widen(x), factor);
#pragma unroll
  for (int i = 0; i < kCount; ++i) y[i] *= widen(weights)[i];
  return y;
}

SGLK_DEVICE void dsv4_key(const KeyArgs& args) {
  constexpr u32 kColumns = kKeyWidth / kKeyLanes, kLanesPerScale = 64 / kColumns;
  constexpr u32 kPlainColumns = kKeyWidth - kRotatedColumns;
  const LaneGroup<kKeyLanes> group(args.tokens);
  if (group.wave_is_idle) return;
  const u32 column = group.lane * kColumns, pair_column = kPlainColumns + 2 * group.lane;

  const u32 position = load(args.table.token_positions + group.item);
  const u32 slot = load(args.token_slots + group.item);
  const BF16* input = args.input + group.item * args.token_stride;
  const auto x = load_pack<kColumns>(input + column), weights = load_pack<kColumns>(args.weight + column);
  const auto pair = load_pack<2>(input + pair_column), pair_weights = load_pack<2>(args.weight + pair_column);
  const Rotation<2> rotation(args.table, position, pair_column);
  issue_loads();

  const float factor = inverse_rms<kKeyLanes>(widen(x), args.eps);
  const auto y = weighted(x, factor, weights);
  const float largest = maximum(largest_magnitude<kLanesPerScale>(y), kLeastMagnitude);
  const u32 exponent = scale_exponent(largest, kFp8Limit<kDeviceFp8Format>);
  const auto codes = fp8_in_range<kDeviceFp8Format>(scaled(y, bit_cast<float>((2 * 127 - exponent) << 23)));
  const auto rotated = narrow<BF16>(rotation(weighted(pair, factor, pair_weights)));

  if (slot >= args.slots) return;  // a negative slot is a large one here
  u8* page = args.cache + (slot >> args.log2_page_size) * args.page_stride;
  const u64 page_size = u64{1} << args.log2_page_size, offset = slot & (page_size - 1);
  u8* values = page + offset * kKeyValueBytes;
  u8* scales = page + page_size * kKeyValueBytes + offset * kKeyScaleBytes;
  if (column < kPlainColumns) {
    store_pack(values + column, codes);
    if (group.lane % kLanesPerScale == 0)
      store(scales + group.lane / kLanesPerScale, static_cast<u8>(exponent));
  }
  store_pack(reinterpret_cast<BF16*>(values + kPlainColumns) + 2 * group.lane, rotated);
}

}  // namespace sglk
