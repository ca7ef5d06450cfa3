#pragma once

#include "kernel_sources/platform/nvidia/thread.h"

namespace sglk {

SGLK_DEVICE float widen(F16 x) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x.bits));
  return result;
}

SGLK_DEVICE u32 f16_pair(float low, float high) {
  u32 pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

SGLK_DEVICE u32 bf16_pair(float low, float high) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

constexpr bool kHasBf16Conversion = true;

SGLK_DEVICE u32 high_halves(u32 low, u32 high) {
  return __byte_perm(low, high, 0x7632);
}

constexpr bool kHasFp8Conversion = __CUDA_ARCH__ >= 890;
constexpr bool kFp8ConversionSaturates = true;

SGLK_DEVICE u32 device_fp8_quad(float a, float b, float c, float d) {
  u32 quad;
  asm("{ .reg .b16 low, high;\n"
      "  cvt.rn.satfinite.e4m3x2.f32 low, %2, %1;\n"
      "  cvt.rn.satfinite.e4m3x2.f32 high, %4, %3;\n"
      "  mov.b32 %0, {low, high}; }"
      : "=r"(quad)
      : "f"(a), "f"(b), "f"(c), "f"(d));
  return quad;
}

}  // namespace sglk
