// The largest magnitude among values that need no other arithmetic, found without widening them.
#pragma once

#include "kernel_sources/common/math.h"
#include "kernel_sources/common/pack.h"

namespace sglk {

// A value's key is its bits without the sign, at the top of a word, plus an offset. Magnitudes that must not
// count overflow the word, and so come out below zero's key.
template <class T>
class LargestMagnitude {
 public:
  // NaN never counts.
  SGLK_DEVICE explicit LargestMagnitude(bool counts_infinity)
      : offset_(0U - kInfinityKey - (counts_infinity ? 1U << kShift : 0U)), key_(offset_) {}

  // Adds the values that are packed in these words.
  template <int kCount>
  SGLK_DEVICE void include(const Pack<u32, kCount>& words) {
    const auto key_of = [this](u32 word) {
      return maximum((word << 1) + offset_, (word << kShift) + offset_);
    };
    key_ = maximum(key_, fold(map(key_of, words), Maximum{}));
  }

  // As the bits of a float, which order as the magnitudes do.
  SGLK_DEVICE u32 bits() const {
    const u32 magnitude = (key_ - offset_) >> kShift;
    if constexpr (kIsSame<T, float>)
      return magnitude;
    else
      return bit_cast<u32>(widen(T{static_cast<u16>(magnitude)}));
  }

 private:
  static constexpr u32 kShift = sizeof(T) == 2 ? 17 : 1;
  static constexpr u32 kInfinityKey = kIsSame<T, F16> ? 0xF8000000 : 0xFF000000;

  u32 offset_;
  u32 key_;
};

}  // namespace sglk
