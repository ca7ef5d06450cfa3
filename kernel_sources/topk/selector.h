// Picks the best k of a workgroup's tile. A histogram shows which bin holds the k-th best, and all above that
// bin are taken. If it holds few scores they are ranked one by one, and if not, the next histogram covers
// that bin alone.
#pragma once

#include "kernel_sources/common/block.h"
#include "kernel_sources/topk/tile.h"

namespace sglk::topk {

// Writes the positions of the scores in `mask`, one after another.
SGLK_DEVICE void list_positions(const Tile& tile, u32 mask, u32* list) {
#pragma unroll 1
  while (mask != 0) {
    const u32 index = highest_one(mask);
    mask ^= 1U << index;
    *list++ = tile.position_at(index);
  }
}

// Lives in LDS.
template <int kThreads>
class Selector {
 public:
  // Lists the positions of the best k, of at least k, and returns the key of the worst of them. Every thread
  // sees the list once this returns.
  SGLK_DEVICE u32 select(const Tile& tile, u32 k, u32* list) {
    histogram_[fresh_thread_index()] = {};
    Search search{0, tile.present(), k, ~0U};
    narrow_evenly(tile, search);

    bool tied = false;
    KeyRange range{};
#pragma unroll 1
    while (search.most_open > kMostFinalists) {
      range = merge(range_of(tile, search.open), exact_ranges_);
      tied = range.low == range.high;
      if (tied) break;
      narrow_by_keys(tile, KeyBins<kBins>::over(range), search);
    }

    constexpr int kOpenShift = 16;  // two sums in one
    const u32 counts = count_ones(search.taken) | count_ones(search.open) << kOpenShift;
    const PrefixSum<u32> sum = block_prefix_sum(counts, sums_);
    const u32 open_below = sum.below >> kOpenShift;
    u32* open_list = list + (k - search.wanted);
    if (tied) {
      const u32 room = search.wanted - minimum(open_below, search.wanted);
      list_positions(tile, lowest_ones(search.open, room), open_list + open_below);
    } else {
      enter_finalists(tile, search.open, open_below);
    }
    list_positions(tile, search.taken, list + sum.below % (1U << kOpenShift));
    block_barrier();
    return tied ? range.low : rank_finalists(uniform(sum.total) >> kOpenShift, search.wanted, open_list);
  }

  // Room for a list of up to 4 * kThreads, which lasts until the next call.
  SGLK_DEVICE u32* spare_list() { return reinterpret_cast<u32*>(histogram_); }

 private:
  using Counts = Pack<u32>;
  static constexpr int kBins = kThreads * Counts::kSize;
  static constexpr int kWaves = kThreads / kWaveSize;
  static constexpr u32 kMostFinalists = 64;

  struct alignas(2 * sizeof(u32)) Finalist {
    u32 key;
    u32 position;
  };

  struct Bucket {
    u32 bin;
    u32 count;
    u32 wanted;
  };

  // The best are those `taken`, and the best `wanted` of all threads' `open` ones.
  struct Search {
    SGLK_DEVICE void close_in(Bucket bucket, u32 above, u32 not_below) {
      *this = {taken | above, open & not_below & ~above, bucket.wanted, bucket.count};
    }

    u32 taken;
    u32 open;
    u32 wanted;
    u32 most_open;
  };

  // Without infinities, which would leave even bins no use.
  static SGLK_DEVICE KeyRange range_of_sample(const Tile& tile) {
    float low = infinity(), high = -infinity();
    tile.for_sample([&](float score) {
      const float finite_or_nan = fused_multiply_add(score, 0.0F, score);
      low = minimum(low, finite_or_nan);
      high = maximum(high, finite_or_nan);
    });
    return {key_of(low), key_of(high)};
  }

  static SGLK_DEVICE KeyRange range_of(const Tile& tile, u32 mask) {
    float low = infinity(), high = -infinity();
    tile.for_each_in(mask, [&](float score, u32 /*bit*/) {
      low = minimum(low, maximum(score, -infinity()));
      high = maximum(high, score);
    });
    return {key_of(low), key_of(high)};
  }

  static SGLK_DEVICE u32 lowest_ones(u32 mask, u32 count) {
    if (count_ones(mask) <= count) return mask;
    u32 rest = mask;
#pragma unroll 1
    for (u32 i = 0; i < count; ++i) rest &= rest - 1;
    return mask ^ rest;
  }

  // The union of all threads' ranges.
  static SGLK_DEVICE KeyRange merge(KeyRange range, WaveResults<KeyRange, kThreads>& lds) {
    range = {wave_reduce(range.low, Minimum{}), wave_reduce(range.high, Maximum{})};
    if (lane_index() == 0) lds.of_wave[wave_index()] = range;
    block_barrier();
    range = lds.of_wave[lane_index() % kWaves];
    return uniform(KeyRange{wave_reduce(range.low, Minimum{}), wave_reduce(range.high, Maximum{})});
  }

  SGLK_DEVICE void count(u32 bin) {
    // In bytes, where the constant that `EvenBins::of` subtracts overflows to nothing.
    atomic_add<Scope::kBlock>(reinterpret_cast<u32*>(reinterpret_cast<u8*>(histogram_) + bin * 4U), 1U);
  }

  // The first round, and for most rows the only one.
  SGLK_DEVICE void narrow_evenly(const Tile& tile, Search& search) {
    auto bins = EvenBins<kBins>::over(merge(range_of_sample(tile), sample_ranges_));
    if (!bins.are_usable()) return;
    tile.for_each([&](float score) { count(bins.of(score)); });
    // Read back below, or compilers would hold on to the bin of every score.
    if (fresh_thread_index() == 0) even_bins_ = bins;
    const Bucket bucket = find_bucket(search.wanted);
    bins = even_bins_;

    u32 above = 0, not_below = 0;
    tile.for_each([&](float score) {
      above = above << 1 | (bucket.bin - bins.of(score)) >> 31;
      not_below = not_below << 1 | (bucket.bin - 1 - bins.of(score)) >> 31;
    });
    search.close_in(bucket, above, not_below);
  }

  SGLK_DEVICE void narrow_by_keys(const Tile& tile, KeyBins<kBins> bins, Search& search) {
    tile.for_each_in(search.open, [&](float score, u32 /*bit*/) { count(bins.of(score)); });
    const Bucket bucket = find_bucket(search.wanted);
    u32 above = 0, not_below = 0;
    tile.for_each_in(search.open, [&](float score, u32 bit) {
      above |= bins.of(score) > bucket.bin ? bit : 0;
      not_below |= bins.of(score) >= bucket.bin ? bit : 0;
    });
    search.close_in(bucket, above, not_below);
  }

  // The bin of the `wanted`-th best score. Leaves the histogram clear.
  SGLK_DEVICE Bucket find_bucket(u32 wanted) {
    block_barrier();
    const Counts counts = histogram_[thread_index()];
    histogram_[thread_index()] = {};
    const u32 own = counts[0] + counts[1] + counts[2] + counts[3];
    const PrefixSum<u32> sum = block_prefix_sum(own, sums_);
    u32 above = sum.total - sum.below - own;
    if (above < wanted && wanted <= above + own) {
      Bucket bucket{};
#pragma unroll
      for (int i = Counts::kSize - 1; i >= 0; --i) {
        if (above < wanted) bucket = {thread_index() * Counts::kSize + i, counts[i], wanted - above};
        above += counts[i];
      }
      bucket_ = bucket;
    }
    block_barrier();
    return uniform(bucket_);
  }

  SGLK_DEVICE void enter_finalists(const Tile& tile, u32 mask, u32 place) {
#pragma unroll 1
    while (mask != 0) {
      const u32 index = highest_one(mask);
      mask ^= 1U << index;
      finalists_[place++] = {key_of(tile.score_at(index)), tile.position_at(index)};
    }
  }

  // A wave ranks one finalist at a time, against all the others at once. Of equals, the earlier wins.
  SGLK_DEVICE u32 rank_finalists(u32 count, u32 wanted, u32* list) {
    u32 rivals[kMostFinalists / kWaveSize];
    const u32 lane = fresh_thread_index() % kWaveSize;
    u32 place = lane;
#pragma unroll
    for (u32& rival : rivals) {
      rival = place < count ? finalists_[place].key : 0;
      place += kWaveSize;
    }
#pragma unroll 1
    for (u32 own_place = wave_index(); own_place < count; own_place += kWaves) {
      const Finalist own = finalists_[own_place];
      u32 rank = 0;
      place = lane;
#pragma unroll
      for (const u32 rival : rivals) {
        rank += count_ones(ballot(rival + u32{place < own_place} > own.key));
        place += kWaveSize;
      }
      if (lane == 0 && rank < wanted) list[rank] = own.position;
      if (lane == 0 && rank == wanted - 1) worst_key_ = own.key;
    }
    block_barrier();
    return uniform(worst_key_);
  }

  Counts histogram_[kThreads];
  Finalist finalists_[kMostFinalists];
  WaveResults<KeyRange, kThreads> sample_ranges_;
  WaveResults<KeyRange, kThreads> exact_ranges_;
  WaveResults<u32, kThreads> sums_;
  EvenBins<kBins> even_bins_;
  alignas(kPackBytes) Bucket bucket_;
  u32 worst_key_;
};

}  // namespace sglk::topk
