// Exchanges between the lanes of a wave. Every lane of the wave must take part. A value is any plain type of
// whole 32-bit words, and a group is kWidth neighbouring lanes, a power of two.
#pragma once

#include "kernel_sources/platform/amd/thread.h"

namespace sglk {
namespace detail {

// Data-parallel primitives: an operand taken from another lane of a row of 16, at no cost in LDS traffic.
constexpr int kDppSwapNeighbours = 0xB1, kDppSwapPairs = 0x4E, kDppShiftDown = 0x100, kDppShiftUp = 0x110,
              kDppRotate = 0x120, kDppMirror = 0x140, kDppMirrorHalves = 0x141, kDppLastOfRowBefore = 0x142,
              kDppLastOfLowerHalf = 0x143, kDppXor = 0x160;
constexpr int kRowLanes = 16;

template <class T, class Function>
SGLK_DEVICE T map_words(T value, Function function) {
  auto bits = bit_cast<Words<T>>(value);
#pragma unroll
  for (u32& word : bits.words) word = function(word);
  return bit_cast<T>(bits);
}

// Lanes without a source get zero.
template <int kControl, class T>
SGLK_DEVICE T dpp(T value) {
  return map_words(value,
                   [](u32 word) { return __builtin_amdgcn_update_dpp(0U, word, kControl, 0xF, 0xF, true); });
}

// Lanes without a source, or outside the chosen rows and banks of four, get `otherwise`.
template <int kControl, int kRows, int kBanks, class T>
SGLK_DEVICE T dpp_or(T value, T otherwise) {
  const auto from = bit_cast<Words<T>>(value);
  auto to = bit_cast<Words<T>>(otherwise);
#pragma unroll
  for (int i = 0; i < Words<T>::kCount; ++i) {
    to.words[i] = __builtin_amdgcn_update_dpp(to.words[i], from.words[i], kControl, kRows, kBanks, false);
  }
  return bit_cast<T>(to);
}

}  // namespace detail

#if defined(__GFX9__)
using LaneMask = u64;
SGLK_DEVICE LaneMask ballot(bool vote) {
  return __builtin_amdgcn_ballot_w64(vote);
}

// How many of the lanes below this one are in `mask`.
SGLK_DEVICE u32 count_lanes_below(LaneMask mask) {
  return __builtin_amdgcn_mbcnt_hi(mask >> 32, __builtin_amdgcn_mbcnt_lo(mask, 0));
}
#else
using LaneMask = u32;
SGLK_DEVICE LaneMask ballot(bool vote) {
  return __builtin_amdgcn_ballot_w32(vote);
}
SGLK_DEVICE u32 count_lanes_below(LaneMask mask) {
  return __builtin_amdgcn_mbcnt_lo(mask, 0);
}
#endif

SGLK_DEVICE u32 lane_index() {
  return thread_index() % kWaveSize;
}

// Orders the LDS accesses of one wave's lanes.
SGLK_DEVICE void wave_barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

// Tells the compiler that all lanes hold the same value, so that it may live in scalar registers.
template <class T>
SGLK_DEVICE T uniform(T value) {
  return detail::map_words(value, [](u32 word) { return __builtin_amdgcn_readfirstlane(word); });
}

// The value of `lane`, which is the same lane for all.
template <class T>
SGLK_DEVICE T broadcast(T value, u32 lane) {
  return detail::map_words(value, [lane](u32 word) { return __builtin_amdgcn_readlane(word, lane); });
}

// The value of any lane. It goes through the LDS crossbar: prefer the others where they will do.
template <class T>
SGLK_DEVICE T shuffle(T value, u32 lane) {
  return detail::map_words(value, [lane](u32 word) { return __builtin_amdgcn_ds_bpermute(4 * lane, word); });
}

// The value of lane `lane_index() ^ kBit`.
template <int kBit, class T>
SGLK_DEVICE T shuffle_xor(T value) {
  using namespace detail;
  static_assert(kBit > 0 && kBit < kWaveSize && (kBit & (kBit - 1)) == 0);
#if defined(__GFX9__)
  if constexpr (kBit == 1) return dpp<kDppSwapNeighbours>(value);
  if constexpr (kBit == 2) return dpp<kDppSwapPairs>(value);
  if constexpr (kBit == 4) return dpp_or<kDppShiftUp + 4, 0xF, 0xA>(value, dpp<kDppShiftDown + 4>(value));
  if constexpr (kBit == 8) return dpp<kDppRotate + 8>(value);
  if constexpr (kBit >= kRowLanes) return shuffle(value, lane_index() ^ kBit);
#else
  if constexpr (kBit < kRowLanes) return dpp<kDppXor + kBit % kRowLanes>(value);
  return map_words(value, [](u32 word) {
    u32 swapped = __builtin_amdgcn_permlanex16(word, word, 0x76543210U, 0xFEDCBA98U, false, false);
    // hiprtc 6.3 would move the exchange into a branch that uses it, where the other row may be inactive.
    asm volatile("" : "+v"(swapped));
    return swapped;
  });
#endif
}

// Every lane gets its group's result, bit for bit the same. `combine` is associative and commutative. Where
// kFrom is given, `value` is already the result of each group of that width.
template <int kWidth = kWaveSize, int kFrom = 1, class T, class Combine>
SGLK_DEVICE T wave_reduce(T value, Combine combine) {
  using namespace detail;
  static_assert(kWidth <= kWaveSize && (kWidth & (kWidth - 1)) == 0 && kFrom <= kRowLanes);
  if constexpr (kFrom <= 1 && kWidth > 1) value = combine(value, dpp<kDppSwapNeighbours>(value));
  if constexpr (kFrom <= 2 && kWidth > 2) value = combine(value, dpp<kDppSwapPairs>(value));
  if constexpr (kFrom <= 4 && kWidth > 4) value = combine(value, dpp<kDppMirrorHalves>(value));
  if constexpr (kFrom <= 8 && kWidth > 8) value = combine(value, dpp<kDppMirror>(value));
#if defined(__GFX9__)
  // From here on only a group's last row is right, so its last lane tells the others.
  if constexpr (kWidth > 16) value = combine(value, dpp<kDppLastOfRowBefore>(value));
  if constexpr (kWidth == 32) {
    const T lower = broadcast(value, 31), upper = broadcast(value, 63);
    value = lane_index() < 32 ? lower : upper;
  }
  if constexpr (kWidth == 64) value = broadcast(combine(value, dpp<kDppLastOfLowerHalf>(value)), 63);
#else
  if constexpr (kWidth > 16) value = combine(value, shuffle_xor<16>(value));
#endif
  return value;
}

// The sum over this lane and all below it.
template <class T>
SGLK_DEVICE T wave_inclusive_sum(T value) {
  using namespace detail;
  value += dpp<kDppShiftUp + 1>(value);
  value += dpp<kDppShiftUp + 2>(value);
  value += dpp<kDppShiftUp + 4>(value);
  value += dpp<kDppShiftUp + 8>(value);
#if defined(__GFX9__)
  value += dpp_or<kDppLastOfRowBefore, 0xA, 0xF>(value, T{});
  return value + dpp_or<kDppLastOfLowerHalf, 0xC, 0xF>(value, T{});
#else
  const T first_row = broadcast(value, kRowLanes - 1);
  return lane_index() < kRowLanes ? value : value + first_row;
#endif
}

}  // namespace sglk
