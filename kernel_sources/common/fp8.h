// Float to FP8 E4M3 in either format, on any target, with the same bits everywhere.
//
// FNUZ's exponent bias is one more than OCP's, so FNUZ's code for x is OCP's code for 2x. They differ only in
// that FNUZ has no negative zero, and has its NaN there. One conversion, in hardware or in software,
// therefore serves both. NaN always stays NaN.
#pragma once

#include "kernel_sources/common/fp8_encoding.h"
#include "kernel_sources/common/math.h"
#include "kernel_sources/common/pack.h"

namespace sglk {

namespace detail {

// Adding a power of two whose last place is the code's step lets the adder round, and leaves the number of
// steps in the low bits.
SGLK_DEVICE u32 ocp_magnitude_code(float x) {
  constexpr u32 kMantissaBits = 23, kDroppedBits = 20, kSmallestNormalExponent = 127 - 6;
  const u32 exponent = maximum(bit_cast<u32>(abs(x)) >> kMantissaBits, kSmallestNormalExponent);
  const u32 anchor = (exponent + kDroppedBits) << kMantissaBits;
  const u32 steps = bit_cast<u32>(abs(x) + bit_cast<float>(anchor)) - anchor;
  return minimum(8 * (exponent - kSmallestNormalExponent) + steps, 0x7FU);  // NaN stays NaN
}

SGLK_DEVICE u32 sign_bits(const Floats<4>& x) {
  u32 signs = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) signs |= bit_cast<u32>(x[i]) >> 31 << (8 * i + 7);
  return signs;
}

// These work on four codes in a word. Adding to a code's magnitude carries into the place of its sign.
constexpr u32 kMagnitudes = 0x7F7F7F7F, kSigns = 0x80808080;

// The sign bits of those that are NaN.
template <Fp8Format kFormat>
SGLK_DEVICE u32 nan_signs(u32 codes) {
  if constexpr (kFormat == Fp8Format::kOcp) return ((codes & kMagnitudes) + 0x01010101) & kSigns;
  return ~((codes & kMagnitudes) + kMagnitudes) & codes & kSigns;
}

SGLK_DEVICE u32 magnitudes_under(u32 signs) {
  return signs - (signs >> 7);
}

// `x` gave the FNUZ codes.
SGLK_DEVICE u32 fnuz_to_ocp(u32 codes, const Floats<4>& x) {
  return codes | magnitudes_under(nan_signs<Fp8Format::kFnuz>(codes)) | sign_bits(x);
}

SGLK_DEVICE u32 ocp_to_fnuz(u32 codes) {
  const u32 nans = nan_signs<Fp8Format::kOcp>(codes);
  const u32 without_negative_zeros = codes & (((codes & kMagnitudes) + kMagnitudes) | kMagnitudes);
  return (without_negative_zeros & ~magnitudes_under(nans)) | nans;
}

// `x` is within OCP's range.
template <bool kInHardware>
SGLK_DEVICE u32 ocp_quad(const Floats<4>& x) {
  if constexpr (!kInHardware) {
    u32 codes = sign_bits(x);
#pragma unroll
    for (int i = 0; i < 4; ++i) codes |= ocp_magnitude_code(x[i]) << (8 * i);
    return codes;
  } else if constexpr (kDeviceFp8Format == Fp8Format::kFnuz) {
    return fnuz_to_ocp(device_fp8_quad(x[0] / 2, x[1] / 2, x[2] / 2, x[3] / 2), x);
  } else {
    return device_fp8_quad(x[0], x[1], x[2], x[3]);
  }
}

// Turns codes in the native format into those of the other one. `x` and `limit` are scaled as for the native.
template <Fp8Format kNative>
SGLK_DEVICE u32 in_other_format(u32 codes, const Floats<4>& x, float limit) {
  codes = fresh(codes);  // keeps this in its branch, which servers never take
  if constexpr (kNative == Fp8Format::kFnuz) return fnuz_to_ocp(codes, x);
  codes = ocp_to_fnuz(codes);
  // FNUZ has a number, 240, where OCP has NaN. It follows the code of OCP's 448.
#pragma unroll
  for (int i = 0; i < 4; ++i) codes |= u32{limit > 464.0F && abs(x[i]) > 464.0F} << (8 * i);
  return codes;
}

}  // namespace detail

// Rounds to nearest even. `x` must round to no more than the limit, as values scaled to it do.
template <Fp8Format kFormat, bool kInHardware = kHasFp8Conversion, int kCount>
SGLK_DEVICE Pack<u8, kCount> fp8_in_range(const Floats<kCount>& x) {
  Pack<u32, kCount / 4> quads;
#pragma unroll
  for (int i = 0; i < kCount / 4; ++i) {
    const float a = x[4 * i], b = x[4 * i + 1], c = x[4 * i + 2], d = x[4 * i + 3];
    if constexpr (kFormat == Fp8Format::kOcp) {
      quads[i] = detail::ocp_quad<kInHardware>({a, b, c, d});
    } else if constexpr (kInHardware && kDeviceFp8Format == Fp8Format::kFnuz) {
      quads[i] = device_fp8_quad(a, b, c, d);
    } else {
      quads[i] = detail::ocp_to_fnuz(detail::ocp_quad<kInHardware>({2 * a, 2 * b, 2 * c, 2 * d}));
    }
  }
  return bit_cast<Pack<u8, kCount>>(quads);
}

namespace detail {

template <bool kInHardware>
constexpr Fp8Format kNativeFormat = kInHardware ? kDeviceFp8Format : Fp8Format::kOcp;

template <Fp8Format kNative>
SGLK_DEVICE float to_native(Fp8Format format) {
  return format == kNative ? 1.0F : kNative == Fp8Format::kOcp ? 2.0F : 0.5F;
}

// `x` and `wanted_limit` are scaled as for the native format.
template <bool kInHardware, int kCount>
SGLK_DEVICE Pack<u8, kCount> fp8_in_format(const Floats<kCount>& x, Fp8Format format, float wanted_limit,
                                           bool clamps) {
  constexpr Fp8Format kNative = kNativeFormat<kInHardware>;
  const float limit = minimum(wanted_limit, 448.0F);
  auto clamped = x;
  if (clamps) clamped = map([limit](float value) { return clamp_keeping_nan(value, limit); }, x);
  auto quads = bit_cast<Pack<u32, kCount / 4>>(fp8_in_range<kNative, kInHardware>(clamped));
  if (format != kNative) {
    quads = map([=](u32 quad,
                    const Floats<4>& values) { return in_other_format<kNative>(quad, values, wanted_limit); },
                quads, split<kCount / 4>(x));
  }
  return bit_cast<Pack<u8, kCount>>(quads);
}

}  // namespace detail

// `x * factor`, clamped to the encoding's limit, in a format that is chosen at run time.
template <bool kInHardware = kHasFp8Conversion, int kCount>
SGLK_DEVICE Pack<u8, kCount> fp8_saturated(const Floats<kCount>& x, float factor, Fp8Encoding encoding) {
  const float to_native = detail::to_native<detail::kNativeFormat<kInHardware>>(encoding.format);
  return detail::fp8_in_format<kInHardware>(x * (factor * to_native), encoding.format,
                                            encoding.limit * to_native, true);
}

// The same at the format's `fp8_limit`, which is cheaper. `factor` is one float, or one for each value.
// `is_scaled` says that it brings the largest magnitude to that limit, so that nothing needs clamping.
template <int kCount, class Factor>
SGLK_DEVICE Pack<u8, kCount> fp8_at_usual_limit(const Floats<kCount>& x, const Factor& factor,
                                                Fp8Format format, bool is_scaled) {
  constexpr Fp8Format kNative = detail::kNativeFormat<kHasFp8Conversion>;
  return detail::fp8_in_format<kHasFp8Conversion>(
      x * (factor * detail::to_native<kNative>(format)), format, fp8_limit(kNative),
      !is_scaled && !(kHasFp8Conversion && kFp8ConversionSaturates));
}

// The biased exponent of the least power of two that is at least `largest / limit`. Taken from the bits, it
// is exact where a logarithm might be off by one.
SGLK_DEVICE u32 scale_exponent(float largest, float limit) {
  constexpr u32 kOne = 0x3F800000, kMantissa = 0x007FFFFF;
  return (bit_cast<u32>(largest) - bit_cast<u32>(limit) + kOne + kMantissa) >> 23;
}

}  // namespace sglk
