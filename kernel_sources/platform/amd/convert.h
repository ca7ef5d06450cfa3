// Conversions between float and the narrow formats. All round to nearest even and keep subnormals.
#pragma once

#include "kernel_sources/platform/amd/thread.h"

namespace sglk {

SGLK_DEVICE float widen(F16 x) {
  return bit_cast<_Float16>(x);
}

// Two values in one word, the first in the low half.
SGLK_DEVICE u32 f16_pair(float low, float high) {
  // LLVM would fold a product into the conversion as a * b + 0, which turns -0 into +0.
  asm("" : "+v"(low));
  if (!__builtin_constant_p(high)) asm("" : "+v"(high));
  using Pair = _Float16 __attribute__((ext_vector_type(2)));
  return bit_cast<u32>(Pair{static_cast<_Float16>(low), static_cast<_Float16>(high)});
}

SGLK_DEVICE u32 bf16_pair(float low, float high) {
  using Pair = __bf16 __attribute__((ext_vector_type(2)));
  return bit_cast<u32>(Pair{static_cast<__bf16>(low), static_cast<__bf16>(high)});
}

#if defined(__gfx950__) || defined(__gfx1250__)
constexpr bool kHasBf16Conversion = true;
#else
constexpr bool kHasBf16Conversion = false;
#endif

// The low half of the result is the high half of `low`.
SGLK_DEVICE u32 high_halves(u32 low, u32 high) {
  return __builtin_amdgcn_perm(high, low, 0x07060302);
}

// Whether values beyond the format's range become its maximum.
constexpr bool kFp8ConversionSaturates = false;

#if __has_builtin(__builtin_amdgcn_cvt_pk_fp8_f32)
constexpr bool kHasFp8Conversion = true;

// Four values in kDeviceFp8Format, the first in the low byte.
SGLK_DEVICE u32 device_fp8_quad(float a, float b, float c, float d) {
  return __builtin_amdgcn_cvt_pk_fp8_f32(c, d, __builtin_amdgcn_cvt_pk_fp8_f32(a, b, 0, false), true);
}
#else
constexpr bool kHasFp8Conversion = false;
__attribute__((device)) u32 device_fp8_quad(float a, float b, float c, float d);
#endif

}  // namespace sglk
