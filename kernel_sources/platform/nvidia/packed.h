#pragma once

#include "kernel_sources/platform/nvidia/convert.h"
#include "kernel_sources/platform/nvidia/math.h"

namespace sglk {

template <u32 kMask, u32 kSet>
SGLK_DEVICE u32 mask_and_set(u32 bits) {
  asm("lop3.b32 %0, %0, %1, %2, 0xEA;" : "+r"(bits) : "n"(kMask), "n"(kSet));
  return bits;
}

SGLK_DEVICE u32 rotate_right(u32 bits, u32 count) {
  return __funnelshift_r(bits, bits, count);
}

SGLK_DEVICE u32 low_halves(u32 low, u32 high) {
  return __byte_perm(low, high, 0x5410);
}

template <int kFirst>
SGLK_DEVICE u32 zip_bytes(u32 low, u32 high) {
  return __byte_perm(low, high, 0x5140 + kFirst * 0x1111);
}

template <int kHalf>
SGLK_DEVICE u32 look_up_nibbles(u64 table, u32 nibbles) {
  u32 bytes;
  asm("prmt.b32 %0, %1, %2, %3;"
      : "=r"(bytes)
      : "r"(static_cast<u32>(table)), "r"(static_cast<u32>(table >> 32)),
        "r"(opaque(nibbles & 0x77777777) >> 16 * kHalf));
  return bytes;
}
SGLK_DEVICE constexpr int looked_up_nibble(int byte) {
  return byte;
}

template <class T, int kHalf>
SGLK_DEVICE u32 widen_fp8_pair(u32 quad) {
  u32 halves;
  if constexpr (kHasFp8Conversion) {
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(static_cast<u16>(quad >> 16 * kHalf)));
  } else {
    const u32 on_top = zip_bytes<2 * kHalf>(0, quad),
              small = (on_top & 0x80008000) | (on_top >> 1 & 0x3F803F80);
    asm("mul.f16x2 %0, %1, %2;" : "=r"(halves) : "r"(small), "r"(0x5C005C00));
  }
  if constexpr (kIsSame<T, F16>) return halves;
  return high_halves(bit_cast<u32>(widen(F16{static_cast<u16>(halves)})),
                     bit_cast<u32>(widen(F16{static_cast<u16>(halves >> 16)})));
}

constexpr bool kHasBf16Dot = false, kHasF16Dot = false;

template <class T>
SGLK_DEVICE float native_dot2(u32 a, u32 b, float sum);

}  // namespace sglk
