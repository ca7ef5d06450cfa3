// The candidates that a workgroup has found in a row, in dynamic LDS. A row longer than a tile is sifted
// tile by tile: only scores above the k-th best so far enter the pool, which is cut back to k when it is
// full.
#pragma once

#include "kernel_sources/topk/selector.h"

namespace sglk::topk {

// A thread's part of a row: every `step`-th pack from `first` on.
struct Share {
  u32 first;
  u32 step;
};

// What a sift leaves: a list alone, in which thread t may read the entries t + n * kThreads, or also the
// pool's first k candidates.
enum class Yield { kList, kCandidates };

// Every thread calls each method. The capacity is at most a tile.
template <int kThreads>
class Pool {
 public:
  struct Lds {
    Selector<kThreads, kTopkMostK> selector;
    WaveResults<u32, kThreads> sums;
  };

  SGLK_DEVICE Pool(const Window& row, u32 capacity, Lds& lds) : row_(row), capacity_(capacity), lds_(lds) {}

  SGLK_DEVICE u32* positions() const { return dynamic_lds<u32>(); }
  SGLK_DEVICE float* scores() const { return dynamic_lds<float>() + capacity_; }

  // The key of the worst candidate after `sift`. No score that it left out is higher.
  SGLK_DEVICE u32 floor() const { return floor_; }

  // Makes the next `sift` go through the row.
  SGLK_DEVICE void start_row() { count_ = floor_ = packs_done_ = 0; }

  // Makes it go through `count` candidates instead, whole packs of them, that the caller has written.
  SGLK_DEVICE void start_with(u32 count) {
    count_ = count;
    floor_ = 0;
    packs_done_ = row_.packs;
  }

  // Returns a list of the best k positions, where 2k is within the capacity and the first tile holds at least
  // k. `while_loading` runs while the row's first tile is on its way.
  //
  // Tiles of the row and of the pool go through one copy of the selector, which is most of what is compiled.
  template <class WhileLoading>
  SGLK_DEVICE u32* sift(Share share, u32 k, Yield yield, WhileLoading while_loading) {
    bool full = false;
    while (packs_done_ < row_.packs || count_ > k) {
      const bool shrinking = full || packs_done_ >= row_.packs;
      const Tile tile = shrinking ? Tile::of_lds<kThreads>(scores(), count_)
                                  : Tile::of_row(row_, packs_done_ + share.first, share.step);
      if (count_ == 0) while_loading();
      u32 added = k;
      if (shrinking || count_ == 0 || !list_above_floor(tile, added)) {
        full = !shrinking && count_ > k;
        if (full) continue;
        u32* list = shrinking ? lds_.selector.spare_list() : positions() + count_;
        floor_ = maximum(floor_, lds_.selector.select(tile, k, list));
      }
      if (shrinking) {
        if (yield == Yield::kList && packs_done_ >= row_.packs) return look_up(lds_.selector.spare_list(), k);
        keep(lds_.selector.spare_list(), k);
      } else {
        const u32 tile_packs = Tile::kPacks * share.step;
        packs_done_ += tile_packs;
        if (yield == Yield::kCandidates || count_ > 0 || packs_done_ < row_.packs) fetch_scores(added);
        count_ += added;
        // The next tile will be about as rich, and would have to be loaded twice if that did not fit.
        const u32 next_packs = minimum(row_.packs - packs_done_, tile_packs);
        full = count_ > k && added * next_packs > (capacity_ - count_) * tile_packs;
      }
    }
    return positions();
  }

 private:
  static constexpr int kMostKeptPerThread = kTopkMostK / kThreads;

  // Lists them after the candidates and sets `added`, if they fit.
  SGLK_DEVICE bool list_above_floor(const Tile& tile, u32& added) {
    const float floor = score_of(floor_);
    u32 mask = 0;
    tile.for_each([&](float score, u32 bit) {
      if (score > floor) mask |= bit;
    });
    const PrefixSum<u32> places = block_prefix_sum<u32>(count_ones(mask), lds_.sums);
    const u32 total = uniform(places.total);
    if (count_ + total > capacity_) return false;
    tile.list_few(mask, positions() + count_ + places.below);
    block_barrier();
    added = total;
    return true;
  }

  // For the positions just listed. Reading them from the cache is faster than picking them out of registers.
  SGLK_DEVICE void fetch_scores(u32 added) {
    const u32 end = count_ + added;
#pragma unroll 1
    for (u32 first = count_ + fresh_thread_index(); first < round_up(end, kTopkPackScores);
         first += kMostKeptPerThread * kThreads) {
      float fetched[kMostKeptPerThread];
#pragma unroll
      for (int i = 0; i < kMostKeptPerThread; ++i) {
        const u32 place = first + i * kThreads;
        fetched[i] = place < end ? load(row_.scores + positions()[place]) : -infinity();
      }
#pragma unroll
      for (int i = 0; i < kMostKeptPerThread; ++i) {
        const u32 place = first + i * kThreads;
        if (place < round_up(end, kTopkPackScores)) scores()[place] = fetched[i];
      }
    }
    block_barrier();
  }

  // Replaces each place in the pool with that candidate's position.
  SGLK_DEVICE u32* look_up(u32* list, u32 count) const {
    u32* own = list + fresh_thread_index();
    u32 found[kMostKeptPerThread];
#pragma unroll
    for (int i = 0; i < kMostKeptPerThread; ++i) {
      found[i] = positions()[own + i * kThreads < list + count ? own[i * kThreads] : 0];
    }
#pragma unroll
    for (int i = 0; i < kMostKeptPerThread; ++i) own[i * kThreads] = found[i];
    return list;
  }

  // Moves the candidates in the listed places to the front.
  SGLK_DEVICE void keep(const u32* places, u32 count) {
    const u32 thread = fresh_thread_index();
    u32 kept_positions[kMostKeptPerThread]{};
    float kept_scores[kMostKeptPerThread]{};
#pragma unroll
    for (int i = 0; i < kMostKeptPerThread; ++i) {
      const u32 place = places[minimum(i * kThreads + thread, count - 1)];
      kept_positions[i] = positions()[place];
      kept_scores[i] = scores()[place];
    }
    block_barrier();
#pragma unroll
    for (int i = 0; i < kMostKeptPerThread; ++i) {
      positions()[i * kThreads + thread] = kept_positions[i];
      scores()[i * kThreads + thread] = kept_scores[i];
    }
    block_barrier();
    count_ = count;
  }

  const Window& row_;
  u32 capacity_;
  Lds& lds_;
  u32 count_ = 0;
  u32 floor_ = 0;
  u32 packs_done_ = 0;
};

}  // namespace sglk::topk
