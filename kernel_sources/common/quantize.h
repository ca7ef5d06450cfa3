// Scales for FP8.
#pragma once

#include "kernel_sources/common/fp8.h"
#include "kernel_sources/common/fp8_output.h"

namespace sglk {

// The scale of values whose largest magnitude is `largest`. At a format's usual limit it is never so large
// that `fast_reciprocal` fails.
SGLK_DEVICE float scale_for(float largest, const Fp8Output& out) {
  return divide(maximum(largest, out.floor), out.encoding.limit, out.reciprocal_of_limit);
}

SGLK_DEVICE float power_of_two_scale_for(float largest, const Fp8Output& out) {
  return bit_cast<float>(scale_exponent(maximum(largest, out.floor), out.encoding.limit) << 23);
}

// For any positive, normal scale.
SGLK_DEVICE float reciprocal_of_scale(float scale) {
  const float shrink = scale > 1.0F ? 0.25F : 1.0F;  // the hardware flushes the reciprocal of a huge scale
  return fast_reciprocal(scale * shrink) * shrink;
}

// `x / scale` as FP8.
template <int kCount>
SGLK_DEVICE Pack<u8, kCount> quantized(const Floats<kCount>& x, float scale, Fp8Encoding encoding) {
  return fp8_saturated(x, reciprocal_of_scale(scale), encoding);
}

}  // namespace sglk
