// Lists a row's experts from the highest score down, exactly, with ties going to the lower id.
//
// Each expert has a 32-bit key: its score above, and its id, counted backwards, below. Keys are distinct, so
// the next expert is the one whose key is nearest under the last, and one reduction finds it with nothing to
// strike out. A 16-bit score fits in a key as it is. A 32-bit one does not, so keys hold its distance above
// the floor of a window that ends at the best score left. When that window has been used up, another opens.
#pragma once

#include "kernel_sources/common/arithmetic.h"
#include "kernel_sources/common/pack.h"

namespace sglk {

// Unsigned integers in the order of the floats with these bits. Both zeros give the same one, and trailing
// zero bits stay zero.
SGLK_DEVICE u32 in_order(u32 float_bits) {
  constexpr u32 kSignBit = 1U << 31;
  const u32 negative = static_cast<i32>(float_bits) >> 31;
  return (float_bits ^ (negative | kSignBit)) - negative;
}

SGLK_DEVICE float from_order(u32 ordered) {
  constexpr u32 kSignBit = 1U << 31;
  return bit_cast<float>(ordered >= kSignBit ? ordered - kSignBit : -ordered);
}

template <class Group, int kSlots>
class Ranking {
 public:
  using Slots = Pack<u32, kSlots>;

  SGLK_DEVICE Ranking(const Group& group, const Slots& ids, u32 id_bits)
      : group_(group), id_bits_(id_bits), id_mask_((1U << id_bits) - 1) {
#pragma unroll
    for (int i = 0; i < kSlots; ++i) keys_[i] = id_mask_ - ids[i];
  }

  // Either this or `start` comes first. Each word holds two scores, of either 16-bit format.
  SGLK_DEVICE void start_with_halves(const Pack<u32, kSlots / 2>& pairs) {
#pragma unroll
    for (int i = 0; i < kSlots; ++i) {
      keys_[i] += in_order(i % 2 == 0 ? pairs[i / 2] << 16 : pairs[i / 2] & 0xFFFF0000U);
    }
  }

  // No score is NaN. Returns the highest.
  SGLK_DEVICE float start(const Pack<float, kSlots>& scores) {
#pragma unroll
    for (int i = 0; i < kSlots; ++i) scores_[i] = in_order(bit_cast<u32>(scores[i]));
    return from_order(open_window());
  }

  // The same in every lane of the group. It may be called once for each expert.
  SGLK_DEVICE u32 next_key() {
    u32 key = key_under(last_key_);
    if (group_.holds_for_any_row(key <= id_mask_)) {
#pragma unroll
      for (int i = 0; i < kSlots; ++i) scores_[i] = keys_[i] >= last_key_ ? 0 : scores_[i];
      open_window();
      key = key_under(0);
    }
    return last_key_ = key;
  }

  SGLK_DEVICE u32 id_of(u32 key) const { return ~key & id_mask_; }

 private:
  // The group's highest `values[i] - offset`, in arithmetic that wraps.
  SGLK_DEVICE u32 highest(const Slots& values, u32 offset) const {
    u32 even = values[0] - offset, odd = values[1] - offset;  // two chains halve the wait
#pragma unroll
    for (int i = 2; i < kSlots; i += 2) {
      even = maximum(even, values[i] - offset);
      odd = maximum(odd, values[i + 1] - offset);
    }
    return group_.reduce(maximum(even, odd), Maximum{});
  }

  // Subtracting `limit` wraps the keys under it round to the top. Under zero is the highest of all.
  SGLK_DEVICE u32 key_under(u32 limit) const { return highest(keys_, limit) + limit; }

  // Scores at or below the floor get keys no higher than the id mask. Returns the window's top.
  SGLK_DEVICE u32 open_window() {
    const u32 top = highest(scores_, 0), height = ~0U >> id_bits_;
    const u32 floor = maximum(top, height) - height;
#pragma unroll
    for (int i = 0; i < kSlots; ++i) {
      keys_[i] = (maximum(scores_[i], floor) - floor) << id_bits_ | (keys_[i] & id_mask_);
    }
    return top;
  }

  const Group& group_;
  u32 id_bits_;
  u32 id_mask_;
  u32 last_key_ = 0;
  Slots keys_;
  Slots scores_;  // in order, and zero once listed in an earlier window
};

}  // namespace sglk
