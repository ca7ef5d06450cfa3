// moe_align_block_size in one launch: a counting sort in which no workgroup waits for another, since each
// counts all the pairs for itself. It then places its share of them, one for each thread, or writes padding.
#include "kernel_sources/moe/blocks.h"
#include "kernel_sources/moe/buckets.h"

namespace sglk {

template <class Id, bool kAligned, int kOwned>
SGLK_DEVICE void align_short(const AlignArgs& args) {
  SGLK_SHARED struct {
    BucketTable<kOwned> before, after;  // counts, on either side of the share's start
    ScanStorage scan;
  } lds;
  const Pairs& pairs = args.pairs;
  PairCounter<Id, kAligned> counter(args, 0, pairs.count);
  const u32 share_start = block_index() * args.share, pair = share_start + thread_index();
  const Id id = load_id<Id, kAligned>(args, pair, minimum(share_start + args.share, pairs.count));

  lds.before.clear_own();
  lds.after.clear_own();
  block_barrier();
  counter.count(share_start, lds.before.of_bucket, lds.after.of_bucket);
  block_barrier();

  Pack<u32, kOwned> earlier, counts;
#pragma unroll
  for (int i = 0; i < kOwned; ++i) {
    earlier[i] = lds.before.own(i);
    counts[i] = earlier[i] + lds.after.own(i);
  }
  const Layout<kOwned> layout = lay_out_blocks(args, counts, lds.scan);

  // A padding workgroup counts every pair as earlier, so each bucket's next free slot starts its padding.
  BucketTable<kOwned>& free_slots = lds.before;
#pragma unroll
  for (int i = 0; i < kOwned; ++i) free_slots.own(i) = layout.starts[i] + earlier[i];
  block_barrier();

  if (block_index() >= args.placers) {
    write_padding(args, free_slots.of_bucket, layout.total);
  } else if (const u32 bucket = bucket_of(id, pairs); bucket < pairs.buckets) {
    const u32 slot = atomic_add<Scope::kBlock>(free_slots.of_bucket + bucket, 1U);
    place_pair(args.blocks, slot, pair, static_cast<i32>(id));
  }
}

}  // namespace sglk
