// Definitions that scalar, vector and atomic instructions share.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "tools/simulator/isa/signature.h"

namespace sglk::sim {

template <class T>
constexpr T saturate(i64 value) {
  return std::clamp<i64>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
}

constexpr Flagged<u32> add_with_carry(u32 a, u32 b, bool carry) {
  const u32 sum = a + b + carry;
  return {sum, (((a & b) | ((a | b) & ~sum)) >> 31) != 0};
}

constexpr Flagged<u32> subtract_with_borrow(u32 a, u32 b, bool borrow) {
  const u32 difference = a - b - borrow;
  return {difference, (((~a & b) | ((~a | b) & difference)) >> 31) != 0};
}

// Sign-extends if T is signed.
template <class T>
constexpr T bit_field(T value, u32 offset, u32 width) {
  using Bits = std::make_unsigned_t<T>;
  const Bits mask = low_bits<Bits>(width);
  const Bits sign = std::is_signed_v<T> ? mask ^ mask >> 1 : 0;
  return static_cast<T>(((static_cast<Bits>(value >> offset) & mask) ^ sign) - sign);
}

// The searches give -1 when they find nothing.
template <class T>
constexpr i32 leading_zeros(T value) {
  return value == 0 ? -1 : std::countl_zero(value);
}

template <class T>
constexpr i32 trailing_zeros(T value) {
  return value == 0 ? -1 : std::countr_zero(value);
}

template <class T>
constexpr i32 leading_sign_bits(T value) {
  return leading_zeros<std::make_unsigned_t<T>>(value < 0 ? ~value : value);
}

// Unlike std::popcount, this vectorises.
constexpr u32 count_ones(u32 value) {
  value -= value >> 1 & 0x55555555;
  value = (value & 0x33333333) + (value >> 2 & 0x33333333);
  return ((value + (value >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24;
}

constexpr u32 reverse_bits(u32 value) {
  value = (value & 0x55555555) << 1 | (value >> 1 & 0x55555555);
  value = (value & 0x33333333) << 2 | (value >> 2 & 0x33333333);
  value = (value & 0x0f0f0f0f) << 4 | (value >> 4 & 0x0f0f0f0f);
  return __builtin_bswap32(value);
}

// For floats, a number beats NaN and -0 is less than +0.
template <class T>
constexpr T least(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    const T either_zero = std::bit_cast<T>(bits_of(a) | bits_of(b));
    return a == b ? either_zero : (a < b) | std::isnan(b) ? a : b;
  } else {
    return a < b ? a : b;
  }
}

template <class T>
constexpr T greatest(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    const T either_zero = std::bit_cast<T>(bits_of(a) & bits_of(b));
    return a == b ? either_zero : (a > b) | std::isnan(b) ? a : b;
  } else {
    return a > b ? a : b;
  }
}

template <class T>
constexpr T median(T a, T b, T c) {
  const T middle = greatest(least(a, b), least(greatest(a, b), c));
  if constexpr (std::is_floating_point_v<T>) {
    return std::isnan(a) | std::isnan(b) | std::isnan(c) ? least(least(a, b), c) : middle;
  } else {
    return middle;
  }
}

}  // namespace sglk::sim
