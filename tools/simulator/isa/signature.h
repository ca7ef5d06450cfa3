// An operation is written as a lambda over one lane's values. Its parameter and return types say how the
// operands are read and written.
#pragma once

#include <array>
#include <type_traits>

#include "tools/simulator/isa/instruction.h"

namespace sglk::sim {

// Widened before the operation and rounded after it.
struct f16 {
  f32 value;
};

struct HalfBits {
  u32 bits;
};

struct Immediate {
  u32 value;
};

struct Lane {
  u32 number;
};

// A result and a carry, or a result and SCC.
template <class T>
struct Flagged {
  T value;
  bool flag;
};

template <class T>
consteval Type type_of() {
  if (std::is_same_v<T, u8>) return Type::kU8;
  if (std::is_same_v<T, u16>) return Type::kU16;
  if (std::is_same_v<T, i16>) return Type::kI16;
  if (std::is_same_v<T, f16>) return Type::kF16;
  if (std::is_same_v<T, HalfBits>) return Type::kF16Bits;
  if (std::is_same_v<T, u32>) return Type::kU32;
  if (std::is_same_v<T, i32>) return Type::kI32;
  if (std::is_same_v<T, f32>) return Type::kF32;
  if (std::is_same_v<T, u64>) return Type::kU64;
  if (std::is_same_v<T, i64>) return Type::kI64;
  if (std::is_same_v<T, f64>) return Type::kF64;
  if (std::is_same_v<T, bool>) return Type::kFlag;
  if (std::is_same_v<T, Immediate>) return Type::kImmediate;
  if (std::is_same_v<T, Lane>) return Type::kLane;
  __builtin_unreachable();  // any other type fails to compile
}

struct Signature {
  Type result;
  bool sets_flag;
  std::array<Type, kMaxSources> sources;
};

template <class Result>
struct ResultTraits {
  static constexpr bool kSetsFlag = std::is_same_v<Result, bool>;
  static constexpr Type kType = kSetsFlag ? Type::kNone : type_of<Result>();
};

template <class T>
struct ResultTraits<Flagged<T>> {
  static constexpr bool kSetsFlag = true;
  static constexpr Type kType = type_of<T>();
};

template <class Result, class... Sources>
inline constexpr Signature kSignatureOf{
    ResultTraits<Result>::kType, ResultTraits<Result>::kSetsFlag, {type_of<Sources>()...}};

// The outcomes of a comparison. A condition is the set of those in which it holds.
enum Relation : u32 { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

template <class T>
constexpr bool satisfies(T a, T b, u32 condition) {
  const u32 above = std::is_integral_v<T> || a > b ? kGreater : kUnordered;
  return ((a < b ? kLess : a == b ? kEqual : above) & condition) != 0;
}

}  // namespace sglk::sim
