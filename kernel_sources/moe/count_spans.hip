// The first of moe_align_block_size's two launches, for inputs too long for every workgroup to count alone.
#include "kernel_sources/moe/buckets.h"

namespace sglk {

template <class Id, bool kPacked>
SGLK_DEVICE void count_spans(const CountArgs& args) {
  const u32 span = block_index(), buckets = args.pairs.buckets;
  SpanCounter<Id, kPacked> counter(args.pairs, span);
  u32* const counts = dynamic_lds<u32>();
  clear_counts(counts, buckets, args.threads);
  block_barrier();
  counter.count(args.threads, 0, counts, counts);
  block_barrier();

  u32* const column = args.span_counts + span / kAlignRun * buckets * kAlignRun + span % kAlignRun;
#pragma unroll 1
  for (u32 bucket = thread_index(); bucket < buckets; bucket += args.threads) {
    store(column + bucket * kAlignRun, counts[bucket]);
  }
}

}  // namespace sglk
