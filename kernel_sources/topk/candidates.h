// The candidate buffer, in dynamic LDS: the positions and scores that may be among a row's highest k. Only
// scores above the threshold, the k-th highest so far, enter it. When it is full it is cut back to k.
//
// Where that lets two workgroups share a CU, it holds positions alone, and a cut reads the scores again.
#pragma once

#include "kernel_sources/topk/selector.h"

namespace sglk::topk {

// A thread's part of a row: every `step`-th pack from `first` on.
struct PackRange {
  u32 first;
  u32 step;
};

// What the caller of `select` needs: only the list of positions, of which thread t may read the entries
// t + n * kThreads, or also the scores, in the buffer's first k places.
enum class Result { kList, kCandidates };

// Every thread calls each method. The capacity is at most a tile.
template <int kThreads>
class CandidateBuffer {
 public:
  struct Lds {
    Selector<kThreads, kTopkMaxK> selector;
    WaveResults<u32, kThreads> sums;
  };

  SGLK_DEVICE CandidateBuffer(const AlignedRow& row, u32 capacity, bool has_scores, Lds& lds)
      : row_(row), capacity_(capacity), has_scores_(has_scores), lds_(lds) {}

  SGLK_DEVICE u32* positions() const { return dynamic_lds<u32>(); }
  SGLK_DEVICE float* scores() const { return dynamic_lds<float>() + capacity_; }

  // The key of the worst candidate after `select`. No score that it left out is higher.
  SGLK_DEVICE u32 threshold() const { return threshold_; }

  // Makes the next `select` go through the row.
  SGLK_DEVICE void start_row() { count_ = threshold_ = packs_done_ = 0; }

  // Makes it go through `count` candidates instead, whole packs of them, that the caller has written.
  SGLK_DEVICE void start_with(u32 count) {
    count_ = count;
    threshold_ = 0;
    packs_done_ = row_.packs;
  }

  // Returns a list of the best k positions, where 2k is within the capacity and the first tile holds at least
  // k. `while_loading` runs while the row's first tile is on its way.
  //
  // The selector is most of the kernel's code, so one call of it serves every kind of step:
  //   the row's first tile                 select k from it, which sets the threshold
  //   a later tile                         append its scores above the threshold
  //   a later tile that does not fit       shrink and reload it, or else select k from it
  //   a full buffer, or the row's end      select k from the buffer (`shrinking`), and drop the rest
  template <class WhileLoading>
  SGLK_DEVICE u32* select(PackRange range, u32 k, Result result, WhileLoading while_loading) {
    bool full = false;
    while (packs_done_ < row_.packs || count_ > k) {
      const bool shrinking = full || packs_done_ >= row_.packs;
      const ScoreTile tile = shrinking ? tile_of_candidates()
                                       : ScoreTile::of_row(row_, packs_done_ + range.first, range.step, [&] {
                                           if (count_ == 0) while_loading();
                                         });
      u32 added = k;
      if (shrinking || count_ == 0 || !list_above_threshold(tile, added)) {
        full = !shrinking && count_ > k;
        if (full) continue;
        u32* list = shrinking ? lds_.selector.spare_list() : positions() + count_;
        threshold_ = maximum(threshold_, lds_.selector.select(tile, k, list));
      }
      if (shrinking) {
        if (result == Result::kList && packs_done_ >= row_.packs)
          return look_up(lds_.selector.spare_list(), k);
        keep(lds_.selector.spare_list(), k);
      } else {
        const u32 tile_packs = ScoreTile::kPacks * range.step;
        packs_done_ += tile_packs;
        if (has_scores_ && (result == Result::kCandidates || count_ > 0 || packs_done_ < row_.packs))
          fetch_scores(added);
        count_ += added;
        // Expect as many candidates from the next tile. Shrink now if they would not fit, to avoid a reload.
        const u32 next_packs = minimum(row_.packs - packs_done_, tile_packs);
        full = count_ > k && added * next_packs > (capacity_ - count_) * tile_packs;
      }
    }
    return positions();
  }

 private:
  static constexpr int kMaxKeptPerThread = kTopkMaxK / kThreads;

  SGLK_DEVICE ScoreTile tile_of_candidates() const {
    if (has_scores_) {
      return ScoreTile::of_list<kThreads>(
          count_, [&](u32 first) { return *reinterpret_cast<const Pack<float>*>(scores() + first); });
    }
    // The places after the last candidate may hold anything.
    ScoreTile tile = ScoreTile::of_list<kThreads>(count_, [&](u32 first) {
      const auto listed = *reinterpret_cast<const Pack<u32>*>(positions() + first);
      return map([&](u32 position) { return load(row_.scores + minimum(position, row_.length - 1)); },
                 listed);
    });
    tile.clear_absent();
    return tile;
  }

  // Lists them after the candidates and sets `added`, if they fit.
  SGLK_DEVICE bool list_above_threshold(const ScoreTile& tile, u32& added) {
    const float threshold = from_order_key(threshold_);
    u32 mask = 0;
    tile.for_each([&](float score, u32 bit) {
      if (score > threshold) mask |= bit;
    });
    const PrefixSum<u32> places = block_prefix_sum<u32>(popcount(mask), lds_.sums);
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
         first += kMaxKeptPerThread * kThreads) {
      float fetched[kMaxKeptPerThread];
#pragma unroll
      for (int i = 0; i < kMaxKeptPerThread; ++i) {
        const u32 place = first + i * kThreads;
        fetched[i] = place < end ? load(row_.scores + positions()[place]) : -infinity();
      }
#pragma unroll
      for (int i = 0; i < kMaxKeptPerThread; ++i) {
        const u32 place = first + i * kThreads;
        if (place < round_up(end, kTopkPackScores)) scores()[place] = fetched[i];
      }
    }
    block_barrier();
  }

  // Replaces each place in the buffer with that candidate's position.
  SGLK_DEVICE u32* look_up(u32* list, u32 count) const {
    u32* own = list + fresh_thread_index();
    u32 found[kMaxKeptPerThread];
#pragma unroll
    for (int i = 0; i < kMaxKeptPerThread; ++i) {
      found[i] = positions()[own + i * kThreads < list + count ? own[i * kThreads] : 0];
    }
#pragma unroll
    for (int i = 0; i < kMaxKeptPerThread; ++i) own[i * kThreads] = found[i];
    return list;
  }

  // Moves the candidates in the listed places to the front.
  SGLK_DEVICE void keep(const u32* places, u32 count) {
    const u32 thread = fresh_thread_index();
    u32 kept_positions[kMaxKeptPerThread]{};
    float kept_scores[kMaxKeptPerThread]{};
#pragma unroll
    for (int i = 0; i < kMaxKeptPerThread; ++i) {
      const u32 place = places[minimum(i * kThreads + thread, count - 1)];
      kept_positions[i] = positions()[place];
      if (has_scores_) kept_scores[i] = scores()[place];
    }
    block_barrier();
#pragma unroll
    for (int i = 0; i < kMaxKeptPerThread; ++i) {
      positions()[i * kThreads + thread] = kept_positions[i];
      if (has_scores_) scores()[i * kThreads + thread] = kept_scores[i];
    }
    block_barrier();
    count_ = count;
  }

  const AlignedRow& row_;
  u32 capacity_;
  bool has_scores_;
  Lds& lds_;
  u32 count_ = 0;
  u32 threshold_ = 0;
  u32 packs_done_ = 0;
};

}  // namespace sglk::topk
