#pragma once

#include "kernel_sources/platform/nvidia/thread.h"

namespace sglk {

struct Sum;
struct Maximum;
struct Minimum;

using LaneMask = u32;

namespace detail {

constexpr LaneMask kAllLanes = ~0U;

template <class T, class Function>
SGLK_DEVICE T map_words(T value, Function function) {
  auto bits = bit_cast<Words<T>>(value);
#pragma unroll
  for (int i = 0; i < Words<T>::kCount; ++i) bits.words[i] = function(bits.words[i]);
  return bit_cast<T>(bits);
}

}  // namespace detail

SGLK_DEVICE u32 lane_index() {
  return thread_index() % kWaveSize;
}
SGLK_DEVICE LaneMask ballot(bool vote) {
  return __ballot_sync(detail::kAllLanes, vote);
}
SGLK_DEVICE u32 count_lanes_below(LaneMask mask) {
  return __popc(mask & ((1U << lane_index()) - 1));
}
SGLK_DEVICE void wave_barrier() {
  __syncwarp();
}

template <class T>
SGLK_DEVICE T uniform(T value) {
  return value;
}

template <class T>
SGLK_DEVICE T shuffle(T value, u32 lane) {
  return detail::map_words(value, [lane](u32 word) { return __shfl_sync(detail::kAllLanes, word, lane); });
}

template <class T>
SGLK_DEVICE T broadcast(T value, u32 lane) {
  return shuffle(value, lane);
}

template <int kBit, class T>
SGLK_DEVICE T shuffle_xor(T value) {
  static_assert(kBit > 0 && kBit < kWaveSize && (kBit & (kBit - 1)) == 0);
  return detail::map_words(value, [](u32 word) { return __shfl_xor_sync(detail::kAllLanes, word, kBit); });
}

// The one-instruction integer reductions stand in for AMD's DPP, which is as cheap.
template <int kWidth = kWaveSize, int kFrom = 1, class T, class Combine>
SGLK_DEVICE T wave_reduce(T value, Combine combine) {
  static_assert(kWidth <= kWaveSize && (kWidth & (kWidth - 1)) == 0);
  constexpr bool kWholeWaveOfIntegers =
      kWidth == kWaveSize && kFrom == 1 && (kIsSame<T, u32> || kIsSame<T, i32>);
  if constexpr (kWholeWaveOfIntegers && kIsSame<Combine, Sum>) {
    return __reduce_add_sync(detail::kAllLanes, value);
  } else if constexpr (kWholeWaveOfIntegers && kIsSame<Combine, Maximum>) {
    return __reduce_max_sync(detail::kAllLanes, value);
  } else if constexpr (kWholeWaveOfIntegers && kIsSame<Combine, Minimum>) {
    return __reduce_min_sync(detail::kAllLanes, value);
  } else if constexpr (kWidth > kFrom) {
    value = wave_reduce<kWidth / 2, kFrom>(value, combine);
    return combine(value, shuffle_xor<kWidth / 2>(value));
  } else {
    return value;
  }
}

template <class T>
SGLK_DEVICE T wave_inclusive_sum(T value) {
#pragma unroll
  for (u32 distance = 1; distance < kWaveSize; distance *= 2) {
    const T below = __shfl_up_sync(detail::kAllLanes, value, distance);
    if (lane_index() >= distance) value += below;
  }
  return value;
}

}  // namespace sglk
