// Lists a row's experts from the highest score down, exactly, with ties going to the lower id.
//
// Each expert has a 32-bit key, with its score in the high bits and its inverted id in the low bits. Keys are
// distinct, so the next expert is the one with the largest key below the last, and one reduction finds it.
//
// A 16-bit score fits beside the id. A float32 does not, so the key holds its distance, in representable
// floats, above a base. The base is as far below the best remaining score as the bits allow: a factor of two
// or more. If that range holds too few experts, the keys are made again for the next range down.
#pragma once

#include "kernel_sources/common/order.h"
#include "kernel_sources/common/pack.h"
#include "kernel_sources/moe/gate_math.h"

namespace sglk {

template <class Layout>
class Ranking {
  static constexpr int kSlots = Layout::kSlots;

 public:
  // `tags` are the ids subtracted from the group's id mask.
  SGLK_DEVICE explicit Ranking(const Pack<u32, kSlots>& tags) : keys_(tags) {}

  // Either this or `start` comes first. Each word holds two scores, of either 16-bit format.
  SGLK_DEVICE void start_with_halves(const Pack<u32, kSlots / 2>& pairs) {
#pragma unroll
    for (int i = 0; i < kSlots; i += 2) {
      const u32 ordered = order_keys_of_halves(pairs[i / 2]);
      keys_[i] += ordered << 16;
      keys_[i + 1] |= ordered & 0xFFFF0000U;
    }
  }

  // NaN counts as -inf.
  SGLK_DEVICE void start(const Floats<kSlots>& scores) {
    scores_ = scores;
    highest_ = start_key_range();
  }

  // Of the scores that `start` was given.
  SGLK_DEVICE float highest() const { return highest_; }

  // Gives the next `count` experts to the lanes with the first places in a batch. Every batch but the last is
  // full. Other lanes get nonsense.
  SGLK_DEVICE u32 next_batch(u32 count) {
    const u32 place = Layout::place();
    u32 own_key = 0, settled = 0, rounds = count;
    while (true) {
      // Whether the range lasted is checked afterwards, which keeps that out of this chain of reductions.
      u32 key = last_key_;
#pragma unroll 1
      for (u32 i = 0; i < rounds; i += 2) {
        key = next_key_below(key);
        own_key = settled + i == place ? key : own_key;
        key = next_key_below(key);
        own_key = settled + i + 1 == place ? key : own_key;
      }
      const bool is_below_range = place < count && own_key <= Layout::kIdMask;
      const LaneMask below_range = ballot(own_key <= Layout::kIdMask) & ballot(place < count);
      if ((below_range | count / Layout::kBatch) == 0) break;  // no batch follows one that is not full
      const bool is_done = below_range == 0;

      // Rows that share a wave may have listed different numbers, but all start their next range together.
      const u32 listed =
          is_done ? count : wave_reduce<Layout::kLanes>(is_below_range ? place : count, Minimum{});
      const u32 last_listed = Layout::from_place(own_key, (listed - 1) % Layout::kBatch);
      last_key_ = listed > settled ? last_listed : last_key_;
      if (is_done) break;
      settled = listed;
      rounds = count - wave_reduce(settled, Minimum{});
      start_next_key_range();
    }
    return ~own_key & Layout::kIdMask;
  }

 private:
  // The largest key below `limit`, or the largest of all if `limit` is 0. Unsigned subtraction wraps the keys
  // below `limit` to the top of the range, where a maximum finds them.
  SGLK_DEVICE u32 next_key_below(u32 limit) const {
    u32 even = keys_[0] - limit, odd = keys_[1] - limit;  // two chains halve the wait
#pragma unroll
    for (int i = 2; i < kSlots; i += 2) {
      even = maximum(even, keys_[i] - limit);
      odd = maximum(odd, keys_[i + 1] - limit);
    }
    return wave_reduce<Layout::kLanes>(maximum(even, odd), Maximum{}) + limit;
  }

  // Adds to the keys, which hold only tags. Scores at or under the base add nothing. Returns the top.
  SGLK_DEVICE float start_key_range() {
    float own_top = scores_[0];
#pragma unroll
    for (int i = 1; i < kSlots; ++i) own_top = maximum(own_top, scores_[i]);
    const u32 top = wave_reduce<Layout::kLanes>(order_key(own_top), Maximum{});

    // A range stays on one side of zero, where a float's bits count steadily up or steadily down.
    const bool is_positive = top > order_key(0.0F);
    const u32 lowest = order_key(is_positive ? 0.0F : -infinity()), height = ~0U >> Layout::kIdBits;
    const float base = from_order_key(maximum(top, lowest + height) - height);
    const u32 flip = is_positive ? 0 : ~0U, base_bits = bit_cast<u32>(base) ^ flip;
#pragma unroll
    for (int i = 0; i < kSlots; ++i) {
      keys_[i] += ((bit_cast<u32>(maximum(scores_[i], base)) ^ flip) - base_bits) << Layout::kIdBits;
    }
    return from_order_key(top);
  }

  SGLK_DEVICE void start_next_key_range() {
#pragma unroll
    for (int i = 0; i < kSlots; ++i) {
      if (keys_[i] > last_key_ - 1) {
        listed_slots_ |= 1U << i;
        scores_[i] = -infinity();
      }
      // Without the barrier, each comparison's mask stays in two SGPRs, and 32 of them spill on wave64.
      if constexpr (kSlots >= 32) scores_[i] = opaque(scores_[i]);
      keys_[i] &= Layout::kIdMask;
    }
    last_key_ = 0;
    // If only -inf is left, no base lies below it. Raise the unlisted experts' keys by one step instead.
    if (start_key_range() == -infinity()) {
#pragma unroll
      for (int i = 0; i < kSlots; ++i) keys_[i] |= (~listed_slots_ >> i & 1) << Layout::kIdBits;
    }
  }

  Pack<u32, kSlots> keys_;
  Floats<kSlots> scores_;
  float highest_;
  u32 last_key_ = 0;      // zero until this range has listed an expert
  u32 listed_slots_ = 0;  // a bit for each that an earlier range listed
};

}  // namespace sglk
