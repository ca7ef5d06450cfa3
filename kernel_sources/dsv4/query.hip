// output = rope(norm(input)), for each head. Lane l of a group holds packs l, l + kLanes, and so on.
#include "kernel_sources/dsv4/steps.h"

namespace sglk {

template <int kWidth>
SGLK_DEVICE void dsv4_query(const QueryArgs& args) {
  constexpr int kLanes = query_lanes(kWidth), kStep = kLanes * kColumnsPerPack, kPacks = kWidth / kStep;
  constexpr int kRotatingLanes = kRotatedColumns / kColumnsPerPack;
  const LaneGroup<kLanes> group(args.heads);
  const u32 token = group.item / args.heads_per_token;
  const u64 within_token = u64{group.item % args.heads_per_token} * kWidth + group.lane * kColumnsPerPack;

  const u32 position = load(args.table.token_positions + token);
  const BF16* input = args.input + token * args.input_token_stride + within_token;
  Pack<BF16> packs[kPacks];
#pragma unroll
  for (int i = 0; i < kPacks; ++i) packs[i] = load_pack<kColumnsPerPack>(input + i * kStep);
  const Rotation rotation(args.table, position, group.lane % kRotatingLanes);
  issue_loads();

  Columns x[kPacks];
#pragma unroll
  for (int i = 0; i < kPacks; ++i) x[i] = widen(packs[i]);
  const float factor = inverse_rms<kLanes>(x, args.eps);

  BF16* output = args.output + token * args.output_token_stride + within_token;
#pragma unroll
  for (int i = 0; i < kPacks; ++i) {
#pragma unroll
    for (float& value : x[i].items) value *= factor;
    if (i == kPacks - 1 && group.lane + kRotatingLanes >= kLanes) x[i] = rotation(x[i]);
    if (group.stores) store_pack(output + i * kStep, narrow<BF16>(x[i]));
  }
}

}  // namespace sglk
