#pragma once

#include "kernel_sources/common/arithmetic.h"
#include "kernel_sources/moe/gate_args.h"

namespace sglk {

constexpr u32 kMinusInfinityBits = 0xFF800000;

SGLK_DEVICE float minus_infinity() {
  return bit_cast<float>(kMinusInfinityBits);
}

SGLK_DEVICE float without_nan(float x) {
  return maximum(x, minus_infinity());
}

SGLK_DEVICE float exponential(float x) {
  return fast_exp2(kLog2E * x);
}

SGLK_DEVICE float sigmoid(float x) {
  return fast_reciprocal(1.0F + exponential(-x));
}

// The hardware flushes subnormals to zero. Scaled by this, every sigmoid that a float can hold is clear of
// them, so that tiny weights still renormalise to the right shares.
constexpr float kSigmoidScale = 0x1p60F;

SGLK_DEVICE float scaled_sigmoid(float x) {
  constexpr float kOne = 1.0F / kSigmoidScale;
  const float root = fast_exp2(-0.5F * kLog2E * x);
  return fast_reciprocal(fused_multiply_add(kOne * root, root, kOne));
}

// cap * tanh(x / cap). Near zero the exponential form cancels its digits away, so Taylor's series serves.
SGLK_DEVICE float soft_capped(float x, const GateArgs& args) {
  constexpr float kSeriesLimit = 0.3F;
  constexpr float kSeries[] = {62.0F / 2835, -17.0F / 315, 2.0F / 15, -1.0F / 3, 1.0F};
  const float ratio = x * args.reciprocal_of_cap;
  float series = kSeries[0];
#pragma unroll
  for (int i = 1; i < 5; ++i) series = fused_multiply_add(series, ratio * ratio, kSeries[i]);
  const float saturating = fused_multiply_add(2.0F, sigmoid(2.0F * ratio), -1.0F);
  return magnitude(ratio) < kSeriesLimit ? x * series : args.cap * saturating;
}

// A step of Newton's method makes x / x exactly one. Zero over zero is zero.
SGLK_DEVICE float share_of(float part, float whole) {
  constexpr float kLeastNormal = 0x1p-126F;
  const float reciprocal = fast_reciprocal(maximum(whole, kLeastNormal)), estimate = part * reciprocal;
  return fused_multiply_add(fused_multiply_add(-estimate, whole, part), reciprocal, estimate);
}

}  // namespace sglk
