#pragma once

#include "kernel_sources/common/math.h"
#include "kernel_sources/moe/gate_args.h"

namespace sglk {

SGLK_DEVICE float without_nan(float x) {
  return maximum(x, -infinity());
}

// The hardware flushes subnormals to zero. Scaled by this, every sigmoid that a float can hold is clear of
// them, so that tiny weights still renormalize to the right shares.
constexpr float kSigmoidScale = 0x1p60F;

SGLK_DEVICE float scaled_sigmoid(float x) {
  constexpr float kOne = 1.0F / kSigmoidScale;
  const float root = fast_exp2(-0.5F * kLog2E * x);
  return fast_reciprocal(fma(kOne * root, root, kOne));
}

// cap * tanh(x / cap). Near zero the exponential form cancels its digits away, so Taylor's series serves.
SGLK_DEVICE float soft_capped(float x, const GateArgs& args) {
  constexpr float kSeriesLimit = 0.3F;
  constexpr float kSeries[] = {62.0F / 2835, -17.0F / 315, 2.0F / 15, -1.0F / 3, 1.0F};
  const float ratio = x * args.reciprocal_of_cap;
  float series = kSeries[0];
#pragma unroll
  for (int i = 1; i < 5; ++i) series = fma(series, ratio * ratio, kSeries[i]);
  const float saturating = fma(2.0F, sigmoid(2.0F * ratio), -1.0F);
  return abs(ratio) < kSeriesLimit ? x * series : args.cap * saturating;
}

// x / x is exactly one, and zero over zero is zero.
SGLK_DEVICE float fraction_of(float part, float whole) {
  return divide(part, whole, fast_reciprocal(maximum(whole, 0x1p-126F)));
}

}  // namespace sglk
