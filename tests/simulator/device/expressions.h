// Expressions that the host and the simulated GPU must evaluate to the same bits. The compiler chooses the
// instructions, so this checks the simulator against LLVM's reading of the ISA as well as against the host.
#pragma once

#include "interface.h"

namespace sglk::sim::test {

using u16x2 = u16 __attribute__((vector_size(4)));
using i16x2 = i16 __attribute__((vector_size(4)));
using f16x2 = f16 __attribute__((vector_size(4)));
using f32x2 = f32 __attribute__((vector_size(8)));

template <class T>
PORTABLE u64 raw_bits(T value) {
  u64 bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  return bits;
}

// All NaNs count as one.
template <class T>
PORTABLE u64 comparable(T value) {
  return value != value ? ~u64{0} : raw_bits(value);  // NOLINT(misc-redundant-expression)
}

PORTABLE u64 comparable(u16x2 pair) {
  return raw_bits(pair);
}
PORTABLE u64 comparable(i16x2 pair) {
  return raw_bits(pair);
}
PORTABLE u64 comparable(f16x2 pair) {
  return comparable(pair[0]) << 32 ^ comparable(pair[1]);
}
PORTABLE u64 comparable(f32x2 pair) {
  return comparable(pair[0]) << 32 ^ comparable(pair[1]);
}

template <class T>
PORTABLE T min(T a, T b) {
  return a < b ? a : b;
}

template <class T>
PORTABLE T max(T a, T b) {
  return a > b ? a : b;
}

// A call, so that the host cannot carry extra precision past it.
template <class T>
PORTABLE T rounded(T value) {
  return value;
}

#define CASE(...) emit(#__VA_ARGS__, comparable(__VA_ARGS__))

template <class T, class Emit>
PORTABLE void comparisons(T a, T b, T c, Emit& emit) {
  CASE((a < b) | (a <= c) << 1 | (b == c) << 2);
  CASE(a > c ? b : a);
  CASE(b >= c ? a : c);
  CASE(a != b ? c : T(2));
  CASE(!(b < a) && !(c >= a) ? b : c);
}

template <class T, class Emit>
PORTABLE void integers(T a, T b, T c, Emit& emit) {
  constexpr int kBits = 8 * sizeof(T);
  const int n = b & (kBits - 1);
  comparisons(a, b, c, emit);
  CASE(T(a + b + c));
  CASE(T(a - b));
  CASE(T(1000 - c));
  CASE(T(a * b + c));
  CASE(T(a * -77));
  CASE(T(a / 7));
  CASE(T(b > 0 ? a % b : 0));
  CASE(T(~a & b));
  CASE(T((a & b) | (~a & c)));
  CASE(T(~(a ^ c) | b));
  CASE(T(u64(a) << n));
  CASE(T(a >> n));
  CASE(T((u64(a) << 3) + c));
  CASE(T(c >> 3 & 15));
  CASE(T(T(u64(c) << 2) >> 5));
  CASE(min(min(a, b), c));
  CASE(max(max(a, b), c));
  CASE(max(min(b, c), a));
  CASE(min<T>(max<T>(a, 3), 100));
  CASE(T(a > b ? a - b : 0));
  CASE(T(a + (b > c)));
  CASE(T(a - (b == c)));
  CASE(T(c > 0 ? c : -c));
  CASE(i64(a) * i64(b) + i64(c));
  CASE(T(__int128(a) * u32(c) >> kBits));
  CASE(__builtin_popcountl(raw_bits(a)));
  CASE(a == 0 ? -1 : __builtin_clzl(raw_bits(a)));
  CASE(a == 0 ? -1 : __builtin_ctzl(raw_bits(a)));
  CASE(f32(a));
  CASE(f64(b));
}

template <class Emit>
PORTABLE void bit_tricks(u32 a, u32 b, u32 c, Emit& emit) {
  CASE(__builtin_bswap32(a));
  CASE(a >> (b & 31) | a << (-b & 31));
  CASE((a & 0xff00) | (b >> 24) | (c & 0xff) << 16 | (a << 24));
  CASE((a >> 16) + u8(b >> 8));
  CASE(i8(a >> 8) * i16(c >> 16));
  CASE((a & 0xffffff) * (b & 0xffffff) + c);
  CASE((i32(a << 8) >> 8) * i64(i32(b << 8) >> 8));
  CASE(a >> (b & 31) & ((1U << (c & 31)) - 1));
  CASE(((1U << (a & 31)) - 1) << (b & 31));
  CASE(a + b < a ? ~0U : a + b);
  CASE(i32(min<i64>(max<i64>(i64(i32(a)) + i32(b), -0x80000000L), 0x7fffffff)));
  CASE((a ^ b) + c);
  CASE((a + c) << 5);
  CASE(a | 1U << (b & 31));
  CASE(c == 0xfff0 ? a * 0x1234 : b + 0xffff8765);
  CASE(f32(u8(a >> 16)));
  CASE(u64(a) * b >> 32);
}

PORTABLE f16 fused(f16 a, f16 b, f16 c) {
#ifdef __HIP_DEVICE_COMPILE__
  return __builtin_fmaf16(a, b, c);
#else
  return f16(static_cast<long double>(a) * b + c);
#endif
}

PORTABLE f32 fused(f32 a, f32 b, f32 c) {
  return __builtin_fmaf(a, b, c);
}
PORTABLE f64 fused(f64 a, f64 b, f64 c) {
  return __builtin_fma(a, b, c);
}

// Adding zero hides which zero an extreme picks, which C leaves open.
template <class T, class Emit>
PORTABLE void floats(T a, T b, T c, Emit& emit) {
  comparisons(a, b, c, emit);
  CASE(T(a + b));
  CASE(T(T(4) - c));
  CASE(T(-a * b));
  CASE(T(rounded<T>(a * c) + T(0.3)));
  CASE(T(a / b));
  CASE(T(c / T(3)));
  CASE(fused(a, b, c));
  CASE(fused(T(-a), T(__builtin_fabs(c)), T(0.5)));
  CASE(fused(b, T(1.75), a));
  CASE(T(T(__builtin_fmin(__builtin_fmin(a, b), c)) + T(0)));
  CASE(T(T(__builtin_fmax(a, c)) + T(0)));
  CASE(T(T(__builtin_fmin(__builtin_fmax(b, 0.0), 1.0)) + T(0)));
  CASE(T(__builtin_floor(a)));
  CASE(T(__builtin_ceil(b)));
  CASE(T(__builtin_trunc(c)));
  CASE(T(__builtin_rint(a)));
  CASE(T(__builtin_sqrt(b)));
  CASE(T(__builtin_copysign(a, c)));
  CASE(bool(__builtin_isinf(a)) | bool(__builtin_isunordered(b, c)) << 1);
  CASE(f16(a));
  CASE(f32(b));
  CASE(f64(c));
  CASE(a > T(-30000) && a < T(30000) ? i32(a) : 0);
  CASE(b >= T(0) && f64(b) < 4e9 ? u32(b) : 0);
  CASE(__builtin_fabs(c) < 9e18 ? i64(c) : 0);
}

template <class Emit>
PORTABLE void single_precision(f32 a, f32 b, f32 c, Emit& emit) {
  const f16 low = __builtin_bit_cast(f16, u16(raw_bits(b)));
  const f16 high = __builtin_bit_cast(f16, u16(raw_bits(b) >> 16));
  CASE(fused(f32(high), a, -f32(low)));
  CASE(f16x2{f16(fused(a, f32(low), c)), f16(fused(c, f32(high), 1.0F))});
  CASE(f16x2{f16(c), f16(b)});
  CASE(__builtin_ldexpf(a, i8(raw_bits(c))));
  CASE(__builtin_isnormal(a) | __builtin_isfinite(c) << 1);
  CASE(__builtin_roundf(c));
}

template <class T, class Emit>
PORTABLE void pairs(T a, T b, T c, Emit& emit) {
  CASE(a + b);
  CASE(a - c);
  CASE(b * c);
  CASE(T{a[1], a[0]} * b);
  CASE(T{c[1], c[1]} + T{a[0], a[0]});
  CASE(a * T{2, 2});
  CASE(b + T{3, 100});
  CASE(T{a[1], b[0]});
}

template <class T, class Emit>
PORTABLE void integer_pairs(T a, T b, T c, Emit& emit) {
  pairs(a, b, c, emit);
  CASE(a * b + c);
  CASE(a << (b & 15));
  CASE(a >> (c & 15));
  CASE(b >> 3);
  CASE(min(a, b));
  CASE(max(b, c));
}

#undef CASE

// The kernel's name, the type of a, b and c, and the cases.
#define SGLK_EXPRESSION_GROUPS(GROUP)   \
  GROUP(uint8, u8, integers)            \
  GROUP(int16, i16, integers)           \
  GROUP(uint16, u16, integers)          \
  GROUP(int32, i32, integers)           \
  GROUP(uint32, u32, integers)          \
  GROUP(int64, i64, integers)           \
  GROUP(uint64, u64, integers)          \
  GROUP(bits, u32, bit_tricks)          \
  GROUP(float16, f16, floats)           \
  GROUP(float32, f32, floats)           \
  GROUP(float64, f64, floats)           \
  GROUP(mixed, f32, single_precision)   \
  GROUP(int16x2, i16x2, integer_pairs)  \
  GROUP(uint16x2, u16x2, integer_pairs) \
  GROUP(float16x2, f16x2, pairs)        \
  GROUP(float32x2, f32x2, pairs)

// An input is three 64-bit slots, and its results are this many.
inline constexpr u32 kResultsPerInput = 40;

template <class T>
PORTABLE T from_slot(u64 slot) {
  T value;
  __builtin_memcpy(&value, &slot, sizeof value);
  return value;
}

}  // namespace sglk::sim::test
