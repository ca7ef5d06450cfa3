// The types that host and device code share. Kernels include no system header, so these stand in for them.
#pragma once

namespace sglk {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long;
using i32 = int;
using i64 = long;

// Storage only: arithmetic is done in float.
struct F16 {
  u16 bits;
};
struct BF16 {
  u16 bits;
};

// F16 or BF16, in a variant that serves both. A `FloatFormat` among its arguments says which.
struct AnyHalf {
  u16 bits;
};

enum class FloatFormat : u32 { kF32, kF16, kBF16 };
enum class Fp8Format { kOcp, kFnuz };

// The widest memory access.
constexpr int kPackBytes = 16;

template <class A, class B>
constexpr bool kIsSame = false;
template <class A>
constexpr bool kIsSame<A, A> = true;

template <bool kCondition, class A, class B>
struct Choice {
  using Type = A;
};
template <class A, class B>
struct Choice<false, A, B> {
  using Type = B;
};
template <bool kCondition, class A, class B>
using Conditional = typename Choice<kCondition, A, B>::Type;

template <class T, class U>
constexpr auto ceil_div(T dividend, U divisor) {
  return (dividend + divisor - 1) / divisor;
}

template <class T, class U>
constexpr auto round_up(T value, U multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace sglk
