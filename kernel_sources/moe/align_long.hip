// moe_align_block_size in two launches, for inputs too long for every workgroup to count alone. The first
// counts each share of the pairs; from those counts, the second knows where each share's pairs go.
#include "kernel_sources/moe/blocks.h"
#include "kernel_sources/moe/buckets.h"

namespace sglk {

template <class Id, bool kAligned>
SGLK_DEVICE void count_shares(const AlignArgs& args) {
  SGLK_SHARED u32 counts[kMaxBuckets + 1];
  const u32 share = block_index(), buckets = args.pairs.buckets;
  PairCounter<Id, kAligned> counter(args, share * args.share,
                                    minimum((share + 1) * args.share, args.pairs.count));
#pragma unroll 1
  for (u32 bucket = thread_index(); bucket <= buckets; bucket += kAlignThreads) counts[bucket] = 0;
  block_barrier();
  counter.count(0, counts, counts);
  block_barrier();

  u32* const column = args.share_counts + share / kAlignRun * buckets * kAlignRun + share % kAlignRun;
#pragma unroll 1
  for (u32 bucket = thread_index(); bucket < buckets; bucket += kAlignThreads) {
    store(column + bucket * kAlignRun, counts[bucket]);
  }
}

template <int kOwned>
struct BucketCounts {
  Pack<u32, kOwned> earlier;  // in the shares before this workgroup's
  Pack<u32, kOwned> all;
};

// The counts of this thread's buckets. Past the last bucket they mean nothing.
template <int kOwned>
SGLK_DEVICE BucketCounts<kOwned> sum_share_counts(const AlignArgs& args) {
  using Run = Pack<u32, kAlignRun>;
  constexpr int kInFlight = ceil_div(9, kOwned);
  const u32 buckets = args.pairs.buckets, runs = args.placers / kAlignRun,
            own_run = block_index() / kAlignRun;
  BucketCounts<kOwned> counts{};
  if (thread_index() * kOwned >= buckets) return counts;
  const auto load_run = [&](u32 run, int owned) {
    const u32 bucket = minimum(thread_index() * kOwned + owned, buckets - 1);
    return load(reinterpret_cast<const Run*>(args.share_counts) +
                (minimum(run, runs - 1) * buckets + bucket));
  };

  Run neighbours[kOwned];
#pragma unroll
  for (int i = 0; i < kOwned; ++i) neighbours[i] = load_run(own_run, i);
#pragma unroll 1
  for (u32 first = 0; first < runs; first += kInFlight) {
    Run shares[kInFlight * kOwned];
#pragma unroll
    for (int i = 0; i < kInFlight * kOwned; ++i) shares[i] = load_run(first + i / kOwned, i % kOwned);
#pragma unroll
    for (int i = 0; i < kInFlight * kOwned; ++i) {
      // Mask, don't branch: the compiler would sink the load into a branch, and the loads would serialize.
      const u32 run = first + i / kOwned, exists = opaque(run < runs ? ~0U : 0U);
      const u32 sum = (shares[i][0] + shares[i][1] + shares[i][2] + shares[i][3]) & exists;
      counts.all[i % kOwned] += sum;
      counts.earlier[i % kOwned] += run < own_run ? sum : 0;
    }
  }
#pragma unroll
  for (int i = 0; i < kOwned; ++i) {
#pragma unroll
    for (u32 j = 0; j < kAlignRun - 1; ++j) {
      counts.earlier[i] += j < block_index() % kAlignRun ? neighbours[i][j] : 0;
    }
  }
  return counts;
}

// A share is placed a tile at a time. Each is sorted in LDS first, so that neighbouring lanes write
// neighbouring slots.
constexpr int kTileRuns = 2, kTilePairs = kTileRuns * kAlignRun * kAlignThreads;

template <class Id>
struct TileIds {
  Pack<Id, kAlignRun> runs[kTileRuns];
};

SGLK_DEVICE u32 run_start_in_tile(int run) {
  return (run * kAlignThreads + thread_index()) * kAlignRun;
}

template <class Id, bool kAligned>
SGLK_DEVICE TileIds<Id> load_tile(const AlignArgs& args, u32 start, u32 end) {
  TileIds<Id> ids;
#pragma unroll
  for (int run = 0; run < kTileRuns; ++run) {
    ids.runs[run] = load_ids<Id, kAligned>(args, start + run_start_in_tile(run), end);
  }
  return ids;
}

struct alignas(u32) SortedPair {
  u16 index_in_tile;
  u16 bucket;
};

template <int kOwned>
struct TileStorage {
  BucketTable<kOwned> counts;   // and then where each bucket starts in `sorted`
  BucketTable<kOwned> offsets;  // from a place in `sorted` to a slot
  SortedPair sorted[kTilePairs];
  ScanStorage scan;
};

// Takes clear counts, and leaves them clear. Moves `free_slots` on, and returns how many pairs were kept.
template <class Id, int kOwned>
SGLK_DEVICE u32 sort_tile(const Pairs& pairs, const TileIds<Id>& ids, Pack<u32, kOwned>& free_slots,
                          TileStorage<kOwned>& lds) {
  u32 buckets[kTileRuns * kAlignRun], ranks[kTileRuns * kAlignRun]{};
#pragma unroll
  for (int i = 0; i < kTileRuns * kAlignRun; ++i) {
    buckets[i] = bucket_of(ids.runs[i / kAlignRun][i % kAlignRun], pairs);
    if (buckets[i] < pairs.buckets)
      ranks[i] = atomic_add<Scope::kBlock>(lds.counts.of_bucket + buckets[i], 1U);
  }
  block_barrier();

  Pack<u32, kOwned> counts;
#pragma unroll
  for (int i = 0; i < kOwned; ++i) counts[i] = lds.counts.own(i);
  const Layout<kOwned> layout = end_to_end(counts, lds.scan);
#pragma unroll
  for (int i = 0; i < kOwned; ++i) {
    lds.counts.own(i) = layout.starts[i];
    lds.offsets.own(i) = free_slots[i] - layout.starts[i];
    free_slots[i] += counts[i];
  }
  block_barrier();

#pragma unroll
  for (int i = 0; i < kTileRuns * kAlignRun; ++i) ranks[i] += lds.counts.of_bucket[buckets[i]];
#pragma unroll
  for (int i = 0; i < kTileRuns * kAlignRun; ++i) {
    const u32 index = run_start_in_tile(i / kAlignRun) + i % kAlignRun;
    if (buckets[i] < pairs.buckets) lds.sorted[ranks[i]] = bit_cast<SortedPair>(buckets[i] << 16 | index);
  }
  block_barrier();
  lds.counts.clear_own();
  return layout.total;
}

template <int kOwned>
SGLK_DEVICE void write_tile(const AlignArgs& args, u32 start, u32 kept, const TileStorage<kOwned>& lds) {
  constexpr int kAtOnce = 4;
#pragma unroll 1
  for (u32 first = thread_index(); first < kept; first += kAtOnce * kAlignThreads) {
    // Past the end a thread reads its first pair again, so that no branch comes between the reads.
    SortedPair pairs[kAtOnce];
    u32 slots[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const u32 place = first + i * kAlignThreads < kept ? first + i * kAlignThreads : first;
      pairs[i] = lds.sorted[place];
      slots[i] = lds.offsets.of_bucket[pairs[i].bucket] + place;
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (first + i * kAlignThreads < kept) {
        place_pair(args.blocks, slots[i], start + pairs[i].index_in_tile,
                   args.pairs.first_id + pairs[i].bucket);
      }
    }
  }
}

template <class Id, bool kAligned, int kOwned>
SGLK_DEVICE void place_shares(const AlignArgs& args) {
  SGLK_SHARED TileStorage<kOwned> lds;
  u32 start = minimum(block_index(), args.placers) * args.share;
  const u32 end = minimum(start + args.share, args.pairs.count);
  TileIds<Id> ids = load_tile<Id, kAligned>(args, start, end);
  lds.counts.clear_own();
  const BucketCounts<kOwned> counts = sum_share_counts<kOwned>(args);
  const Layout<kOwned> layout = lay_out_blocks(args, counts.all, lds.scan);

  if (block_index() >= args.placers) {
#pragma unroll
    for (int i = 0; i < kOwned; ++i) lds.offsets.own(i) = layout.starts[i] + counts.all[i];
    block_barrier();
    write_padding(args, lds.offsets.of_bucket, layout.total);
    return;
  }

  Pack<u32, kOwned> free_slots;
#pragma unroll
  for (int i = 0; i < kOwned; ++i) free_slots[i] = layout.starts[i] + counts.earlier[i];
#pragma unroll 1
  for (; start < end; start += kTilePairs) {
    const u32 kept = sort_tile(args.pairs, ids, free_slots, lds);
    const bool has_more = start + kTilePairs < end;
    if (has_more) ids = load_tile<Id, kAligned>(args, start + kTilePairs, end);
    write_tile(args, start, kept, lds);
    if (has_more) block_barrier();
  }
}

}  // namespace sglk
