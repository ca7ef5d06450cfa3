// A pack is a small vector in registers. It moves in as few accesses as possible, and has arithmetic.
#pragma once

#include "kernel_sources/platform/platform.h"

namespace sglk {

// The largest power of two that divides `bytes`, up to the widest access.
constexpr int pack_alignment(int bytes) {
  return bytes % kPackBytes == 0 ? kPackBytes : bytes & -bytes;
}

// Index it only with constants, as in an unrolled loop, or it leaves the registers.
template <class T, int kCount = kPackBytes / sizeof(T)>
struct alignas(pack_alignment(sizeof(T) * kCount)) Pack {
  static constexpr int kSize = kCount;

  SGLK_DEVICE T& operator[](int index) { return items[index]; }
  SGLK_DEVICE const T& operator[](int index) const { return items[index]; }

  T items[kCount];
};

// The pack of `function(a[i], rest[i]...)`.
template <class Function, class T, int kCount, class... Rest>
SGLK_DEVICE auto map(Function function, const Pack<T, kCount>& a, const Rest&... rest) {
  Pack<decltype(function(a[0], rest[0]...)), kCount> result;
#pragma unroll
  for (int i = 0; i < kCount; ++i) result[i] = function(a[i], rest[i]...);
  return result;
}

// Pairwise, which rounds less and finishes sooner than a chain.
template <class T, int kCount, class Combine>
SGLK_DEVICE T fold(const Pack<T, kCount>& pack, Combine combine) {
  if constexpr (kCount == 1) {
    return pack[0];
  } else {
    Pack<T, (kCount + 1) / 2> pairs;
#pragma unroll
    for (int i = 0; i < kCount; i += 2)
      pairs[i / 2] = i + 1 < kCount ? combine(pack[i], pack[i + 1]) : pack[i];
    return fold(pairs, combine);
  }
}

template <int kCount, class T>
SGLK_DEVICE Pack<T, kCount> splat(T value) {
  Pack<T, kCount> pack;
#pragma unroll
  for (T& item : pack.items) item = value;
  return pack;
}

template <class T, int kCount>
SGLK_DEVICE Pack<T, kCount> select(bool condition, const Pack<T, kCount>& a, const Pack<T, kCount>& b) {
  Pack<T, kCount> chosen;  // not by `map`: LLVM puts a captured bool in LDS
#pragma unroll
  for (int i = 0; i < kCount; ++i) chosen[i] = condition ? T{a[i]} : T{b[i]};
  return chosen;
}

template <int kCount>
using Floats = Pack<float, kCount>;

template <int kCount>
SGLK_DEVICE Floats<kCount> operator+(const Floats<kCount>& a, const Floats<kCount>& b) {
  return map([](float x, float y) { return x + y; }, a, b);
}

template <int kCount>
SGLK_DEVICE Floats<kCount> operator*(const Floats<kCount>& a, const Floats<kCount>& b) {
  return map([](float x, float y) { return x * y; }, a, b);
}

template <int kCount>
SGLK_DEVICE Floats<kCount> operator+(const Floats<kCount>& a, float b) {
  return a + splat<kCount>(b);
}

template <int kCount>
SGLK_DEVICE Floats<kCount> operator*(const Floats<kCount>& a, float b) {
  return a * splat<kCount>(b);
}

// The same elements as `kParts` shorter packs.
template <int kParts, class T, int kCount>
SGLK_DEVICE auto split(const Pack<T, kCount>& pack) {
  return bit_cast<Pack<Pack<T, kCount / kParts>, kParts>>(pack);
}

template <class T, int kCount, int kParts>
SGLK_DEVICE auto join(const Pack<Pack<T, kCount>, kParts>& parts) {
  return bit_cast<Pack<T, kCount * kParts>>(parts);
}

// `first + index`, for offsets under 4 GiB. Where `first` is the same in every lane, a load or store can use
// it as a scalar base with a 32-bit vector offset.
template <class T>
SGLK_DEVICE T* offset_by(T* first, u32 index) {
  return (T*)(reinterpret_cast<const u8*>(first) + index * u32{sizeof(T)});
}

// A pack longer than the widest access takes several.
template <int kCount, class T>
SGLK_DEVICE Pack<T, kCount> load_pack(const T* first) {
  if constexpr (sizeof(T) * kCount > kPackBytes) {
    const Pack<T, kCount / 2> halves[]{load_pack<kCount / 2>(first),
                                       load_pack<kCount / 2>(first + kCount / 2)};
    return bit_cast<Pack<T, kCount>>(halves);
  } else {
    return load(reinterpret_cast<const Pack<T, kCount>*>(first));
  }
}

template <class T, int kCount>
SGLK_DEVICE void store_pack(T* first, const Pack<T, kCount>& pack) {
  if constexpr (sizeof(T) * kCount > kPackBytes) {
    const auto halves = split<2>(pack);
    store_pack(first, halves[0]);
    store_pack(first + kCount / 2, halves[1]);
  } else {
    store(reinterpret_cast<Pack<T, kCount>*>(first), pack);
  }
}

// For a struct of whole packs.
template <class T>
SGLK_DEVICE T load_struct(const T* from) {
  Pack<Pack<u32>, sizeof(T) / kPackBytes> packs;
#pragma unroll
  for (int i = 0; i < packs.kSize; ++i) packs[i] = load(reinterpret_cast<const Pack<u32>*>(from) + i);
  return bit_cast<T>(packs);
}

template <class T>
SGLK_DEVICE void store_struct(T* to, const T& value) {
  const auto packs = bit_cast<Pack<Pack<u32>, sizeof(T) / kPackBytes>>(value);
#pragma unroll
  for (int i = 0; i < packs.kSize; ++i) store(reinterpret_cast<Pack<u32>*>(to) + i, packs[i]);
}

SGLK_DEVICE float widen(float x) {
  return x;
}
SGLK_DEVICE float widen(BF16 x) {
  return bit_cast<float>(u32{x.bits} << 16);
}

template <class T, int kCount>
SGLK_DEVICE Floats<kCount> widen(const Pack<T, kCount>& pack) {
  Floats<kCount> floats;
  if constexpr (sizeof(T) == 2 && kCount % 2 == 0) {
    // By words, so that the halves are never held in registers of their own.
    const auto pairs = bit_cast<Pack<u32, kCount / 2>>(pack);
#pragma unroll
    for (int i = 0; i < kCount / 2; ++i) {
      floats[2 * i] = widen(T{static_cast<u16>(pairs[i])});
      floats[2 * i + 1] = widen(T{static_cast<u16>(pairs[i] >> 16)});
    }
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i) floats[i] = widen(pack[i]);
  }
  return floats;
}

template <class T>
SGLK_DEVICE u32 narrow_pair(float low, float high) {
  return kIsSame<T, F16> ? f16_pair(low, high) : bf16_pair(low, high);
}

template <class T>
SGLK_DEVICE T narrow(float x) {
  if constexpr (kIsSame<T, float>) {
    return x;
  } else {
    return T{static_cast<u16>(narrow_pair<T>(x, 0.0F))};
  }
}

template <class T, int kCount>
SGLK_DEVICE Pack<T, kCount> narrow(const Floats<kCount>& floats) {
  if constexpr (sizeof(T) == 2 && kCount % 2 == 0) {
    Pack<u32, kCount / 2> pairs;
#pragma unroll
    for (int i = 0; i < kCount / 2; ++i) pairs[i] = narrow_pair<T>(floats[2 * i], floats[2 * i + 1]);
    return bit_cast<Pack<T, kCount>>(pairs);
  } else {
    Pack<T, kCount> pack;
#pragma unroll
    for (int i = 0; i < kCount; ++i) pack[i] = narrow<T>(floats[i]);
    return pack;
  }
}

// Rounds to bfloat16, which is left in the high half. It saves the test for NaN, so `x` must come from
// arithmetic on bfloat16 values alone: a NaN's low half is then zero, and the rounding cannot carry out of
// it.
SGLK_DEVICE u32 rounded_from_bf16s(float x) {
  const u32 bits = bit_cast<u32>(x);
  return bits + 0x7FFFU + (bits >> 16 & 1);
}

// `narrow`, for results of arithmetic on values of type `From` alone.
template <class T, class From, int kCount>
SGLK_DEVICE Pack<T, kCount> narrow_results_of(const Floats<kCount>& floats) {
  if constexpr (kIsSame<T, BF16> && kIsSame<From, BF16> && !kHasBf16Conversion && kCount % 2 == 0) {
    const auto round = [](const Floats<2>& pair) {
      return high_halves(rounded_from_bf16s(pair[0]), rounded_from_bf16s(pair[1]));
    };
    return bit_cast<Pack<T, kCount>>(map(round, split<kCount / 2>(floats)));
  } else {
    return narrow<T>(floats);
  }
}

}  // namespace sglk
