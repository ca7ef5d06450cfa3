// Lays buckets out in whole blocks, and writes those.
#pragma once

#include "kernel_sources/common/block.h"
#include "kernel_sources/common/pack.h"
#include "kernel_sources/moe/align_args.h"

namespace sglk {

// A number for each bucket, in LDS. A thread owns kOwned neighbouring ones.
template <int kOwned>
struct BucketTable {
  SGLK_DEVICE u32& own(int index) { return of_bucket[thread_index() * kOwned + index]; }

  SGLK_DEVICE void clear_own() {
#pragma unroll
    for (int i = 0; i < kOwned; ++i) own(i) = 0;
  }

  u32 of_bucket[kOwned * kAlignThreads];
};

using ScanStorage = WaveResults<u32, kAlignThreads>;

template <int kOwned>
struct Layout {
  Pack<u32, kOwned> starts;  // of this thread's buckets
  u32 total;
};

// Puts buckets of these sizes end to end. It has a barrier.
template <int kOwned>
SGLK_DEVICE Layout<kOwned> end_to_end(const Pack<u32, kOwned>& sizes, ScanStorage& lds) {
  Layout<kOwned> layout;
  u32 sum = 0;
#pragma unroll
  for (int i = 0; i < kOwned; ++i) {
    layout.starts[i] = sum;
    sum += sizes[i];
  }
  const PrefixSum<u32> sums = block_prefix_sum(sum, lds);
#pragma unroll
  for (int i = 0; i < kOwned; ++i) layout.starts[i] += sums.below;
  layout.total = sums.total;
  return layout;
}

SGLK_DEVICE u32 in_whole_blocks(u32 slots, const Blocks& blocks) {
  return (slots + blocks.size.value() - 1) / blocks.size * blocks.size.value();
}

// Also writes the total. It has a barrier.
template <int kOwned>
SGLK_DEVICE Layout<kOwned> lay_out_blocks(const AlignArgs& args, Pack<u32, kOwned> counts, ScanStorage& lds) {
#pragma unroll
  for (int i = 0; i < kOwned; ++i) {
    counts[i] =
        thread_index() * kOwned + i < args.pairs.buckets ? in_whole_blocks(counts[i], args.blocks) : 0;
  }
  const Layout<kOwned> layout = end_to_end(counts, lds);
  if (block_index() == 0 && thread_index() == 0) store(args.blocks.total, static_cast<i32>(layout.total));
  return layout;
}

// Padding never fills a block, so the pair in a block's first slot can name its expert.
SGLK_DEVICE void place_pair(const Blocks& blocks, u32 slot, u32 pair, i32 expert) {
  store(blocks.sorted + slot, static_cast<i32>(pair));
  if (slot % blocks.size == 0) store(blocks.experts + slot / blocks.size, expert);
}

// The work of the workgroups after the placers, which have enough threads for every gap.
SGLK_DEVICE void write_padding(const AlignArgs& args, const u32* gap_starts, u32 total) {
  const u32 thread = (block_index() - args.placers) * kAlignThreads + thread_index();
  const i32 filler = static_cast<i32>(args.pairs.count);
  const u32 bucket = thread >> args.log2_of_gap_lanes, gap_lanes = 1U << args.log2_of_gap_lanes;
  const u32 start = bucket < args.pairs.buckets ? gap_starts[bucket] : 0;
#pragma unroll 1
  for (u32 slot = total + thread; slot < args.blocks.padded_slots; slot += args.padding_threads) {
    store(args.blocks.sorted + slot, filler);
  }
  const u32 end = in_whole_blocks(start, args.blocks);
#pragma unroll 1
  for (u32 slot = start + (thread & (gap_lanes - 1)); slot < end; slot += gap_lanes) {
    store(args.blocks.sorted + slot, filler);
  }
}

}  // namespace sglk
