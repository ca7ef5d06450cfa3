// Number types under the names that AMD's manuals give them.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace sglk::sim {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i8 = int8_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;
using f32 = float;
using f64 = double;

constexpr u32 bits_of(f32 value) {
  return std::bit_cast<u32>(value);
}

constexpr u64 bits_of(f64 value) {
  return std::bit_cast<u64>(value);
}

constexpr f32 f32_from(u32 bits) {
  return std::bit_cast<f32>(bits);
}

// `count` is at most the width of T.
template <class T = u32>
constexpr T low_bits(u32 count) {
  return count >= 8 * sizeof(T) ? ~T{0} : (T{1} << count) - 1;
}

constexpr u64 join(u32 low, u32 high) {
  return u64{high} << 32 | low;
}

template <class T>
T read_unaligned(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

}  // namespace sglk::sim
