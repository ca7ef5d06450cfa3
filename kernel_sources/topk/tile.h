// The scores that one thread holds in registers. A mask has one bit for each, and an index is a bit's number.
#pragma once

#include "kernel_sources/common/pack.h"
#include "kernel_sources/topk/bins.h"
#include "kernel_sources/topk/topk_args.h"

namespace sglk::topk {

// A row's scores, seen as aligned packs. Only the first and the last may be partial, so those two are given
// the numbers 1 and 0, which leaves all others to be loaded whole.
struct Window {
  SGLK_DEVICE Window(const float* scores, u32 length)
      : scores(scores),
        length(length),
        skew(reinterpret_cast<u64>(scores) / sizeof(float) % kTopkPackScores),
        packs(ceil_div(skew + length, kTopkPackScores)) {}

  const float* scores;
  u32 length;
  u32 skew;  // the places in the first pack that come before the row
  u32 packs;
};

class Tile {
 public:
  static constexpr int kPacks = kTopkScoresPerThread / kTopkPackScores;

  // Every `step`-th pack of a row from `first` on. `first` grows from lane to lane.
  static SGLK_DEVICE Tile of_row(const Window& row, u32 first, u32 step) {
    Tile tile((first - 1) * kTopkPackScores - row.skew, step, row.packs * kTopkPackScores);
    const u32 start = tile.origin_ + (first == 0 ? tile.wrap_ : 0);
    u32 inside = 0;
#pragma unroll
    for (int i = 0; i < kTopkPackScores; ++i) inside |= u32{first < row.packs && start + i < row.length} << i;

    const float* origin = row.scores + static_cast<i32>(tile.origin_);
    if (inside == kPackMask) tile.packs_[0] = load_pack<kTopkPackScores>(row.scores + start);
    tile.present_ = inside;
#pragma unroll
    for (int pack = 1; pack < kPacks; ++pack) {
      if (first + pack * step < row.packs) {
        tile.packs_[pack] = load_pack<kTopkPackScores>(origin + u64{tile.stride_} * pack);
        tile.present_ |= kPackMask << pack * kTopkPackScores;
      }
    }
    if (inside != kPackMask && inside != 0) tile.load_partial_pack(row.scores + static_cast<i32>(start));
    tile.count_wave_packs();
    return tile;
  }

  // `count` scores in LDS, whose last pack is filled up with minus infinity. Their positions are their
  // places.
  template <int kThreads>
  static SGLK_DEVICE Tile of_lds(const float* scores, u32 count) {
    const u32 thread = fresh_thread_index();
    Tile tile(thread * kTopkPackScores, kThreads, 0);
    const Pack<float>* first = reinterpret_cast<const Pack<float>*>(scores) + thread;
#pragma unroll
    for (int pack = 0; pack < kPacks; ++pack) {
      if (tile.origin_ + pack * tile.stride_ < count) {
        tile.packs_[pack] = first[pack * kThreads];
        tile.present_ |= kPackMask << pack * kTopkPackScores;
      }
    }
    if (thread == (count - 1) / kTopkPackScores % kThreads) tile.present_ >>= -count % kTopkPackScores;
    tile.count_wave_packs();
    return tile;
  }

  SGLK_DEVICE u32 present() const { return present_; }

  SGLK_DEVICE u32 position_at(u32 index) const {
    const u32 position = origin_ + index + index / kTopkPackScores * (stride_ - kTopkPackScores);
    return minimum(position, position + wrap_);  // those of pack 0 come out below zero
  }

  SGLK_DEVICE float score_at(u32 index) const {
    const Pack<float> pack = pack_at(index / kTopkPackScores);
    const float even = (index & 2) != 0 ? pack[2] : pack[0], odd = (index & 2) != 0 ? pack[3] : pack[1];
    return (index & 1) != 0 ? odd : even;
  }

  // Calls `visit(score)` from the highest index down, so that a mask can be shifted in bit by bit.
  // Absent scores may be among them, as minus infinity, which cannot change the value of the k-th best.
  template <class Visit>
  SGLK_DEVICE void for_each(Visit visit) const {
#pragma unroll
    for (int pack = kPacks - 1; pack >= 0; --pack) {
      if (pack >= wave_packs_) continue;
#pragma unroll
      for (int i = kTopkPackScores - 1; i >= 0; --i) visit(packs_[pack][i]);
    }
  }

  // The same for one score of each pack.
  template <class Visit>
  SGLK_DEVICE void for_sample(Visit visit) const {
#pragma unroll
    for (int pack = 0; pack < kPacks; ++pack) visit(packs_[pack][pack % kTopkPackScores]);
  }

  // Calls `visit(score, bit)` for each bit of `mask`. It is slower than `for_each`, but far less to compile.
  template <class Visit>
  SGLK_DEVICE void for_each_in(u32 mask, Visit visit) const {
#pragma unroll 1
    for (u32 first = 0; mask != 0; first += kTopkPackScores, mask >>= kTopkPackScores) {
      const Pack<float> pack = pack_at(first / kTopkPackScores);
#pragma unroll
      for (int i = 0; i < kTopkPackScores; ++i) {
        if ((mask >> i & 1) != 0) visit(pack[i], 1U << i << first);
      }
    }
  }

 private:
  static constexpr u32 kPackMask = (1U << kTopkPackScores) - 1;

  SGLK_DEVICE Tile(u32 origin, u32 step, u32 wrap)
      : origin_(origin), stride_(step * kTopkPackScores), wrap_(wrap) {
#pragma unroll
    for (Pack<float>& pack : packs_) pack = {{-infinity(), -infinity(), -infinity(), -infinity()}};
  }

  SGLK_DEVICE void load_partial_pack(const float* first) {
#pragma unroll
    for (int i = 0; i < kTopkPackScores; ++i) {
      if ((present_ >> i & 1) != 0) packs_[0][i] = load(first + i);
    }
  }

  SGLK_DEVICE void count_wave_packs() {
    const u32 first_lanes = broadcast(present_, 0);
    wave_packs_ = first_lanes == 0 ? 0 : highest_one(first_lanes) / kTopkPackScores + 1;
  }

  // Registers cannot be indexed, so this is a tree of selections.
  template <int kFirst = 0, int kSpan = kPacks>
  SGLK_DEVICE Pack<float> pack_at(u32 number) const {
    if constexpr (kSpan == 1) {
      return packs_[kFirst];
    } else {
      const Pack<float> lower = pack_at<kFirst, kSpan / 2>(number);
      const Pack<float> upper = pack_at<kFirst + kSpan / 2, kSpan / 2>(number);
      Pack<float> pack;
#pragma unroll
      for (int i = 0; i < kTopkPackScores; ++i) {
        const float if_clear = lower[i], if_set = upper[i];
        pack[i] = (number & kSpan / 2) != 0 ? if_set : if_clear;
      }
      return pack;
    }
  }

  Pack<float> packs_[kPacks];
  u32 present_ = 0;
  int wave_packs_ = 0;  // the most that any lane of the wave has
  u32 origin_;
  u32 stride_;
  u32 wrap_;
};

}  // namespace sglk::topk
