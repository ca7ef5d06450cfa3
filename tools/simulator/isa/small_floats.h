// Conversions between f32 and narrower formats. They round to nearest even, and have no branches so that
// lane loops vectorise.
#pragma once

#include "tools/simulator/support/numbers.h"

namespace sglk::sim {

// Codes here are without the sign bit.
struct FloatFormat {
  u32 bits;
  u32 mantissa_bits;
  u32 bias;
  u32 largest;
  bool has_infinity;  // the code after the largest; without one, overflow gives NaN
  u32 nan;

  constexpr u32 sign() const { return 1U << (bits - 1); }
  constexpr bool nan_replaces_negative_zero() const { return nan == sign(); }
  constexpr u32 dropped_bits() const { return 23 - mantissa_bits; }
  constexpr u32 rebias() const { return (127 - bias) << 23; }
  constexpr f32 smallest() const { return f32_from((128 - bias - mantissa_bits) << 23); }
};

inline constexpr FloatFormat kHalf{16, 10, 15, 0x7bff, true, 0x7e00};
inline constexpr FloatFormat kFp8Ocp{8, 3, 7, 0x7e, false, 0x7f};
inline constexpr FloatFormat kBf8Ocp{8, 2, 15, 0x7b, true, 0x7e};
inline constexpr FloatFormat kFp8Fnuz{8, 3, 8, 0x7f, false, 0x80};
inline constexpr FloatFormat kBf8Fnuz{8, 2, 16, 0x7f, false, 0x80};

inline constexpr u32 kF32Sign = 0x80000000;
inline constexpr u32 kF32Infinity = 0x7f800000;
inline constexpr u32 kF32Nan = 0x7fc00000;

constexpr u32 shift_right_to_even(u32 value, u32 count) {
  return (value + low_bits(count - 1) + (value >> count & 1)) >> count;
}

template <FloatFormat kFormat>
constexpr u32 encode(f32 value) {
  const u32 magnitude = bits_of(value) & ~kF32Sign;
  const u32 normal = shift_right_to_even(magnitude - kFormat.rebias(), kFormat.dropped_bits());
  // The last place of this number is the format's smallest step, so adding to it does the rounding.
  constexpr f32 kAnchor = kFormat.smallest() * 0x1p23F;
  const u32 subnormal = bits_of(f32_from(magnitude) + kAnchor) - bits_of(kAnchor);
  u32 code = magnitude < kFormat.rebias() + (1U << 23) ? subnormal : normal;
  code = code > kFormat.largest ? (kFormat.has_infinity ? kFormat.largest + 1 : kFormat.nan) : code;
  code = magnitude > kF32Infinity ? kFormat.nan : code;
  const u32 sign = bits_of(value) >> 31 << (kFormat.bits - 1);
  return kFormat.nan_replaces_negative_zero() && code == 0 ? 0 : code | sign;
}

// Bits above the format's own are ignored.
template <FloatFormat kFormat>
constexpr f32 decode(u32 bits) {
  const u32 code = bits & (kFormat.sign() - 1);
  const u32 normal = (code << kFormat.dropped_bits()) + kFormat.rebias();
  const u32 subnormal = bits_of(static_cast<f32>(static_cast<i32>(code)) * kFormat.smallest());
  u32 magnitude = code >> kFormat.mantissa_bits == 0 ? subnormal : normal;
  magnitude = code > kFormat.largest ? kF32Nan : magnitude;
  if (kFormat.has_infinity) magnitude = code == kFormat.largest + 1 ? kF32Infinity : magnitude;
  if (kFormat.nan_replaces_negative_zero()) {
    magnitude = (bits & low_bits(kFormat.bits)) == kFormat.nan ? kF32Nan : magnitude;
  }
  return f32_from(magnitude | (bits & kFormat.sign()) << (32 - kFormat.bits));
}

constexpr u32 encode_bf16(f32 value) {
  const u32 bits = bits_of(value);
  return (bits & ~kF32Sign) > kF32Infinity ? (bits | kF32Nan) >> 16 : shift_right_to_even(bits, 16);
}

constexpr f32 decode_bf16(u32 bits) {
  return f32_from(bits << 16);
}

// An f32 that rounds to a narrower format just as `value` would: an inexact result is made odd, so that it
// cannot land on a tie.
constexpr f32 round_to_odd(f64 value) {
  constexpr u64 kDropped = low_bits<u64>(29);
  const u64 bits = bits_of(value);
  return static_cast<f32>(std::bit_cast<f64>((bits | ((bits & kDropped) + kDropped)) & ~kDropped));
}

}  // namespace sglk::sim
