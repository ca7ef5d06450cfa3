// Arithmetic on words that hold several narrow values, the first in the lowest bits.
#pragma once

#include "kernel_sources/platform/amd/convert.h"

namespace sglk {
namespace detail {

template <class T>
using PairOf = T __attribute__((ext_vector_type(2)));

}  // namespace detail

// `(bits & kMask) | kSet`.
template <u32 kMask, u32 kSet>
SGLK_DEVICE u32 mask_and_set(u32 bits) {
  // One instruction cannot hold both constants, and LLVM would rather use two than keep one in a register.
  u32 mask = kMask, set = kSet;
  asm("" : "+s"(mask), "+v"(set));
  return (bits & mask) | set;
}

SGLK_DEVICE u32 rotate_right(u32 bits, u32 count) {
  return __builtin_amdgcn_alignbit(bits, bits, count);
}

// The counterpart of `high_halves`.
SGLK_DEVICE u32 low_halves(u32 low, u32 high) {
  return __builtin_amdgcn_perm(high, low, 0x05040100);
}

// Bytes `kFirst` and `kFirst + 1` of `low` and of `high`, as two 16-bit values.
template <int kFirst>
SGLK_DEVICE u32 zip_bytes(u32 low, u32 high) {
  return __builtin_amdgcn_perm(high, low, 0x05010400 + kFirst * 0x01010101);
}

// Four bytes of a table of eight, for half of a word's nibbles. Their highest bits are ignored. Byte `i` of
// half `kHalf` comes from nibble `looked_up_nibble(4 * kHalf + i)`.
template <int kHalf>
SGLK_DEVICE u32 look_up_nibbles(u64 table, u32 nibbles) {
  return __builtin_amdgcn_perm(table >> 32, table, nibbles >> 4 * kHalf & 0x07070707);
}
constexpr int looked_up_nibble(int byte) {
  return byte % 4 * 2 + byte / 4;
}

// Half of a word of kDeviceFp8Format, exactly, as two of F16 or BF16. NaN may become a number.
template <class T, int kHalf>
SGLK_DEVICE u32 widen_fp8_pair(u32 quad) {
  using namespace detail;
#if __has_builtin(__builtin_amdgcn_cvt_pk_f32_fp8)
  const PairOf<float> wide = __builtin_amdgcn_cvt_pk_f32_fp8(quad, kHalf);
  if constexpr (kIsSame<T, F16>) return bit_cast<u32>(__builtin_amdgcn_cvt_pkrtz(wide.x, wide.y));
#else
  // With its sign apart, the byte is a float16 of a 256th of its value.
  const auto shifted = bit_cast<PairOf<short>>(zip_bytes<2 * kHalf>(0, quad)) >> 1;
  const auto halves = bit_cast<PairOf<_Float16>>(bit_cast<u32>(shifted) & 0xBF80BF80) * _Float16{256};
  if constexpr (kIsSame<T, F16>) return bit_cast<u32>(halves);
  const PairOf<float> wide{halves.x, halves.y};
#endif
  return high_halves(bit_cast<u32>(+wide.x), bit_cast<u32>(+wide.y));
}

#if defined(SGLK_MATRIX_WMMA_GFX11) || defined(SGLK_MATRIX_WMMA_GFX12) || defined(__gfx950__)
constexpr bool kHasBf16Dot = true;
#else
constexpr bool kHasBf16Dot = false;
#endif

#if defined(SGLK_MATRIX_NONE) && !defined(__gfx1030__)
constexpr bool kHasF16Dot = false;
#else
constexpr bool kHasF16Dot = true;
#endif

// `sum` plus the dot product of two pairs, where the target has it for T.
template <class T>
SGLK_DEVICE float native_dot2(u32 a, u32 b, float sum) {
  using Pair = detail::PairOf<Conditional<kIsSame<T, F16>, _Float16, short>>;
  if constexpr (kIsSame<T, F16>) {
    return __builtin_amdgcn_fdot2(bit_cast<Pair>(a), bit_cast<Pair>(b), sum, false);
  } else {
    return __builtin_amdgcn_fdot2_f32_bf16(bit_cast<Pair>(a), bit_cast<Pair>(b), sum, false);
  }
}

}  // namespace sglk
