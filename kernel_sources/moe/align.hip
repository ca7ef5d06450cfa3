// moe_align_block_size: a counting sort in which no workgroup waits for another.
//
// A workgroup places one share of one span of the pairs. For that it needs each bucket's count before its
// share and in all, so it counts the whole span itself, and adds what `count_spans` found in the others, if
// any. Every element of the outputs has exactly one writer.
#include "kernel_sources/common/block.h"
#include "kernel_sources/moe/buckets.h"

namespace sglk {

using AlignWaveResults = WaveResults<u32, kMostAlignThreads>;

SGLK_DEVICE void add_other_spans(const AlignArgs& args, u32 own_span, u32* before, u32* after) {
  constexpr int kInFlight = 4;
#pragma unroll 1
  for (u32 first = thread_index(); first < args.span_count_runs; first += kInFlight * args.threads) {
    Pack<u32, kAlignRun> counts[kInFlight]{};
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const u32 run = first + i * args.threads;
      if (run < args.span_count_runs) counts[i] = load_pack<kAlignRun>(args.span_counts + run * kAlignRun);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const u32 run = first + i * args.threads;
      if (run >= args.span_count_runs) break;
      const u32 first_span = run / args.buckets * kAlignRun, bucket = run % args.buckets;
      u32 earlier = 0, later = 0;
#pragma unroll
      for (int j = 0; j < kAlignRun; ++j) {
        earlier += first_span + j < own_span ? counts[i][j] : 0;
        later += first_span + j > own_span ? counts[i][j] : 0;
      }
      if (earlier != 0) atomic_add<Scope::kBlock>(before + bucket, earlier);
      if (later != 0) atomic_add<Scope::kBlock>(after + bucket, later);
    }
  }
}

SGLK_DEVICE u32 whole_blocks(u32 slots, const Divisor& block_size) {
  return (slots + block_size.value() - 1) / block_size * block_size.value();
}

// Turns `before` into the slot for this share's first pair of each bucket, and `after` into the slot at which
// the bucket's padding starts. Returns the room that all buckets take.
SGLK_DEVICE u32 lay_out_buckets(const AlignArgs& args, u32* before, u32* after, AlignWaveResults& lds) {
  u32 total = 0;
#pragma unroll 1
  for (u32 first = 0; first < args.pairs.buckets; first += args.threads) {
    const u32 bucket = first + thread_index();
    const bool exists = bucket < args.pairs.buckets;
    const u32 earlier = exists ? before[bucket] : 0, count = exists ? earlier + after[bucket] : 0;
    const PrefixSum<u32> room = block_prefix_sum(whole_blocks(count, args.block_size), lds);
    if (exists) {
      before[bucket] = total + room.below + earlier;
      after[bucket] = total + room.below + count;
    }
    total += room.total;
    block_barrier();
  }
  return total;
}

// The whole grid shares this work. `thread` counts through it.
SGLK_DEVICE void pad(const AlignArgs& args, u32 thread, const u32* gap_starts, u32 total) {
  const i32 filler = static_cast<i32>(args.pairs.count);
#pragma unroll 1
  for (u32 slot = total + thread; slot < args.slots; slot += args.grid_threads)
    store(args.sorted + slot, filler);
#pragma unroll 1
  for (u32 bucket = thread / kLanesPerGap; bucket < args.pairs.buckets;
       bucket += args.grid_threads / kLanesPerGap) {
    const u32 start = gap_starts[bucket], end = whole_blocks(start, args.block_size);
#pragma unroll 1
    for (u32 slot = start + thread % kLanesPerGap; slot < end; slot += kLanesPerGap) {
      store(args.sorted + slot, filler);
    }
  }
}

template <class Id, bool kPacked>
SGLK_DEVICE void align_pairs(const AlignArgs& args) {
  const Pairs& pairs = args.pairs;
  const u32 span = block_index_y();
  SpanCounter<Id, kPacked> counter(pairs, span);
  const u32 share_start = span * pairs.per_span + block_index() * args.pairs_per_share;
  const u32 share_end =
      minimum(minimum(share_start + args.pairs_per_share, (span + 1) * pairs.per_span), pairs.count);
  u32 pair = share_start + thread_index();
  Id id = load_id<Id, kPacked>(pairs, pair, share_end);

  SGLK_SHARED AlignWaveResults wave_results;
  u32* const before = dynamic_lds<u32>();
  u32* const after = before + pairs.buckets;
  clear_counts(before, 2 * pairs.buckets, args.threads);
  // Waves that were not launched add nothing to the prefix sums.
  if (thread_index() < AlignWaveResults::kWaves) wave_results.of_wave[thread_index()] = 0;
  block_barrier();
  if (args.span_counts) add_other_spans(args, span, before, after);
  counter.count(args.threads, share_start, before, after);
  block_barrier();
  const u32 total = lay_out_buckets(args, before, after, wave_results);

#pragma unroll 1
  for (; pair < share_end; pair += args.threads) {
    const Id next_id = load_id<Id, kPacked>(pairs, pair + args.threads, share_end);
    if (has_bucket(id, pairs)) {
      const u32 slot = atomic_add<Scope::kBlock>(before + bucket_of(id), 1U);
      store(args.sorted + slot, static_cast<i32>(pair));
      // Padding never fills a block, so each has a pair in its first slot.
      if (slot % args.block_size == 0)
        store(args.block_experts + slot / args.block_size, static_cast<i32>(id));
    }
    id = next_id;
  }

  const u32 thread = (span * args.shares_per_span + block_index()) * args.threads + thread_index();
  if (thread == 0) store(args.total, static_cast<i32>(total));
  if (args.pad) pad(args, thread, after, total);
}

}  // namespace sglk
