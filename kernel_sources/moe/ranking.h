// Lists a row's experts from the highest score down, exactly, with ties going to the lower id.
//
// Each expert has a 32-bit key: its score above, and its id, counted backwards, below. Keys are distinct, so
// the next expert is the one whose key is nearest under the last, and one reduction finds it with nothing to
// strike out. A 16-bit score fits in a key as it is. A 32-bit one does not, so keys hold how many floats it
// lies above the floor of a window that ends at the best score left. When that window runs out, another
// opens.
#pragma once

#include "kernel_sources/common/pack.h"
#include "kernel_sources/moe/gate_math.h"

namespace sglk {

constexpr u32 kSignBit = 1U << 31;

// Unsigned integers in the order of the floats with these bits. Both zeros give the same one.
SGLK_DEVICE constexpr u32 in_order(u32 float_bits) {
  const u32 negative = static_cast<i32>(float_bits) >> 31;
  return (float_bits ^ (negative | kSignBit)) - negative;
}

// The same for two 16-bit floats at once. Neither half ever carries.
SGLK_DEVICE u32 halves_in_order(u32 pair) {
  const u32 negative = pair >> 15 & 0x00010001U;
  return (pair ^ negative * 0x7FFFU ^ 0x80008000U) + negative;
}

SGLK_DEVICE float from_order(u32 ordered) {
  return bit_cast<float>(ordered >= kSignBit ? ordered - kSignBit : -ordered);
}

template <class Group>
class Ranking {
  static constexpr int kSlots = Group::kSlots;

 public:
  // `tags` are the ids subtracted from the group's id mask.
  SGLK_DEVICE explicit Ranking(const Pack<u32, kSlots>& tags) : keys_(tags) {}

  // Either this or `start` comes first. Each word holds two scores, of either 16-bit format.
  SGLK_DEVICE void start_with_halves(const Pack<u32, kSlots / 2>& pairs) {
#pragma unroll
    for (int i = 0; i < kSlots; i += 2) {
      const u32 ordered = halves_in_order(pairs[i / 2]);
      keys_[i] += ordered << 16;
      keys_[i + 1] |= ordered & 0xFFFF0000U;
    }
  }

  // Returns the highest score. NaN counts as -inf.
  SGLK_DEVICE float start(const Pack<float, kSlots>& scores) {
    scores_ = scores;
    return open_window();
  }

  // Gives the next `count` experts to the lanes with the first places in a batch. Every batch but the last is
  // full. Other lanes get nonsense.
  SGLK_DEVICE u32 next_batch(u32 count) {
    const u32 place = Group::place();
    u32 own_key = 0, settled = 0, rounds = count;
    while (true) {
      // Whether the window lasted is checked afterwards, which keeps that out of this chain of reductions.
      u32 key = last_key_;
#pragma unroll 1
      for (u32 i = 0; i < rounds; i += 2) {
        key = key_under(key);
        own_key = settled + i == place ? key : own_key;
        key = key_under(key);
        own_key = settled + i + 1 == place ? key : own_key;
      }
      const bool is_under_window = place < count && own_key <= Group::kIdMask;
      const bool is_done = ballot(is_under_window) == 0;
      if (is_done && count < Group::kBatch) break;

      // Groups that share a wave keep their own pace, but open their next windows together.
      const u32 listed =
          is_done ? count : wave_reduce<Group::kLanes>(is_under_window ? place : count, Minimum{});
      const u32 last_listed = Group::from_place(own_key, (listed - 1) % Group::kBatch);
      last_key_ = listed > settled ? last_listed : last_key_;
      if (is_done) break;
      settled = listed;
      rounds = count - wave_reduce(settled, Minimum{});
      open_next_window();
    }
    return ~own_key & Group::kIdMask;
  }

 private:
  // Subtracting `limit` wraps the keys under it round to the top. Under zero is the highest of all.
  SGLK_DEVICE u32 key_under(u32 limit) const {
    u32 even = keys_[0] - limit, odd = keys_[1] - limit;  // two chains halve the wait
#pragma unroll
    for (int i = 2; i < kSlots; i += 2) {
      even = maximum(even, keys_[i] - limit);
      odd = maximum(odd, keys_[i + 1] - limit);
    }
    return wave_reduce<Group::kLanes>(maximum(even, odd), Maximum{}) + limit;
  }

  // Adds to the keys, which hold only tags. Scores at or under the floor add nothing. Returns the top.
  SGLK_DEVICE float open_window() {
    float own_top = scores_[0];
#pragma unroll
    for (int i = 1; i < kSlots; ++i) own_top = maximum(own_top, scores_[i]);
    const u32 top = wave_reduce<Group::kLanes>(in_order(bit_cast<u32>(without_nan(own_top))), Maximum{});

    // A window stays on one side of zero, where a float's bits count steadily up or steadily down.
    const bool is_positive = top > in_order(0);
    const u32 lowest = in_order(is_positive ? 0 : kMinusInfinityBits), height = ~0U >> Group::kIdBits;
    const float floor = from_order(maximum(top, lowest + height) - height);
    const u32 flip = is_positive ? 0 : ~0U, at_floor = bit_cast<u32>(floor) ^ flip;
#pragma unroll
    for (int i = 0; i < kSlots; ++i) {
      keys_[i] += ((bit_cast<u32>(maximum(scores_[i], floor)) ^ flip) - at_floor) << Group::kIdBits;
    }
    return from_order(top);
  }

  SGLK_DEVICE void open_next_window() {
#pragma unroll
    for (int i = 0; i < kSlots; ++i) {
      if (keys_[i] > last_key_ - 1) {
        listed_slots_ |= 1U << i;
        scores_[i] = minus_infinity();
      }
      // Otherwise every comparison waits in two scalar registers, of which wave64 has too few for 32 slots.
      if constexpr (kSlots >= 32) scores_[i] = unfused(scores_[i]);
      keys_[i] &= Group::kIdMask;
    }
    last_key_ = 0;
    // No floor lies under -inf, so the last experts are lifted over it.
    if (open_window() == minus_infinity()) {
#pragma unroll
      for (int i = 0; i < kSlots; ++i) keys_[i] |= (~listed_slots_ >> i & 1) << Group::kIdBits;
    }
  }

  Pack<u32, kSlots> keys_;
  Pack<float, kSlots> scores_;
  u32 last_key_ = 0;      // zero until this window has listed an expert
  u32 listed_slots_ = 0;  // a bit for each that an earlier window listed
};

}  // namespace sglk
