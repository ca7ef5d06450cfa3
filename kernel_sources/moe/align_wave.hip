// moe_align_block_size for no more pairs than a wave has lanes. Ballots compare every pair with every other,
// so this needs no LDS. Every wave comes to the same order, and writes its own slice of the result.
#include "kernel_sources/moe/blocks.h"
#include "kernel_sources/moe/buckets.h"

namespace sglk {

template <class Id, bool kAligned>
SGLK_DEVICE void align_wave(const AlignWaveArgs& args) {
  constexpr int kBucketBits = 12;
  static_assert(kMaxBuckets < 1 << kBucketBits);
  const Blocks& blocks = args.blocks;
  const u32 pair = lane_index();
  const Id id = load_id<Id, kAligned>(args, pair, args.pairs.count);

  // The padding goes first, while the ids are on their way, and pairs then overwrite some of it.
  const u32 slice_start = block_index() * args.slots_per_wave;
  const u32 padding_end = minimum(slice_start + args.slots_per_wave, blocks.padded_slots);
#pragma unroll 1
  for (u32 slot = slice_start + lane_index(); slot < padding_end; slot += kWaveSize) {
    store(blocks.sorted + slot, static_cast<i32>(args.pairs.count));
  }
  wave_barrier();

  const u32 bucket = bucket_of(id, args.pairs);
  LaneMask same = ~LaneMask{0}, lower = 0;
#pragma unroll
  for (int bit = 0; bit < kBucketBits; ++bit) {
    const bool is_set = (bucket & 1U << bit) != 0;
    const LaneMask set = ballot(is_set);
    same &= is_set ? set : ~set;
    lower = is_set ? lower | ~set : lower & ~set;
  }

  const bool kept = bucket < args.pairs.buckets;
  const u32 rank = count_lanes_below(same), size = blocks.size.value();
  const LaneMask block_leaders = ballot(kept && rank % blocks.size == 0);
  const u32 slot = popcount(block_leaders & lower) * size + rank;
  if (kept && slot - slice_start < args.slots_per_wave) place_pair(blocks, slot, pair, static_cast<i32>(id));
  if (block_index() == 0 && pair == 0) store(blocks.total, static_cast<i32>(popcount(block_leaders) * size));
}

}  // namespace sglk
