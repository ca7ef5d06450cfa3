#pragma once

#include "kernel_sources/platform/nvidia/thread.h"

namespace sglk {
namespace detail {

template <int kBytes>
struct Access;
template <>
struct Access<1> {
  using Bits = u8;
};
template <>
struct Access<2> {
  using Bits = u16;
};
template <>
struct Access<4> {
  using Bits = u32;
};
template <>
struct Access<8> {
  using Bits = uint2;
};
template <>
struct Access<16> {
  using Bits = uint4;
};

template <class T>
using BitsOf = typename Access<sizeof(T)>::Bits;

template <class T>
SGLK_DEVICE BitsOf<T>* as_global(const T* address) {
  __builtin_assume(__isGlobal(address));
  return reinterpret_cast<BitsOf<T>*>(const_cast<T*>(address));
}

}  // namespace detail

template <class T>
SGLK_DEVICE T load(const T* address) {
  const detail::BitsOf<T> bits = *detail::as_global(address);
  return bit_cast<T>(bits);
}

// The compiler at times splits a plain assignment of a vector into its words.
template <class T>
SGLK_DEVICE void store(T* address, const T& value) {
  const auto bits = bit_cast<detail::BitsOf<T>>(value);
  if constexpr (sizeof(T) == 16) {
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(bits.x), "r"(bits.y),
                 "r"(bits.z), "r"(bits.w)
                 : "memory");
  } else if constexpr (sizeof(T) == 8) {
    asm volatile("st.global.v2.u32 [%0], {%1, %2};" ::"l"(address), "r"(bits.x), "r"(bits.y) : "memory");
  } else {
    *detail::as_global(address) = bits;
  }
}

template <class T>
SGLK_DEVICE T load_constant(const T* address) {
  return load(address);
}

template <class T>
SGLK_DEVICE T load_unaligned(const void* address) {
  if (reinterpret_cast<u64>(address) % sizeof(T) == 0) return load(static_cast<const T*>(address));
  const auto* halves = static_cast<const u16*>(address);
  Words<T> bits;
#pragma unroll
  for (int i = 0; i < Words<T>::kCount; ++i) {
    bits.words[i] = load(halves + 2 * i) | u32{load(halves + 2 * i + 1)} << 16;
  }
  return bit_cast<T>(bits);
}

template <class T>
SGLK_DEVICE void store_unaligned(void* address, const T& value) {
  if (reinterpret_cast<u64>(address) % sizeof(T) == 0) return store(static_cast<T*>(address), value);
  const auto bits = bit_cast<Words<T>>(value);
#pragma unroll
  for (int i = 0; i < 2 * Words<T>::kCount; ++i) {
    store(static_cast<u16*>(address) + i, static_cast<u16>(bits.words[i / 2] >> (i % 2 * 16)));
  }
}

template <class T>
SGLK_DEVICE T* in_global_memory(T* address) {
  __builtin_assume(__isGlobal(address));
  return address;
}

template <class T>
SGLK_DEVICE T load_streaming(const T* address) {
  return bit_cast<T>(__ldcs(detail::as_global(address)));
}

template <class T>
SGLK_DEVICE void store_streaming(T* address, const T& value) {
  __stcs(detail::as_global(address), bit_cast<detail::BitsOf<T>>(value));
}

// One multiply-add for each visit, unless the compiler takes the sum apart again.
class LanePointer {
 public:
  LanePointer() = default;
  SGLK_DEVICE LanePointer(const void* first, u32 own) : own_(static_cast<const u8*>(first) + own) {
    asm("" : "+l"(own_));
  }

  SGLK_DEVICE const u8* at(u32 index, u32 stride) const {
    const u8* place;
    asm("mad.wide.u32 %0, %1, %2, %3;" : "=l"(place) : "r"(index), "r"(stride), "l"(own_));
    return place;
  }

 private:
  const u8* own_;
};

// The assembler schedules again, and it moves loads past anything less than a barrier.
SGLK_DEVICE void issue_loads() {
  __syncwarp(__activemask());
}

SGLK_DEVICE void await_loads() {
  issue_loads();
}

}  // namespace sglk
