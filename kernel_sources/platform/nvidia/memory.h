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

template <class T>
SGLK_DEVICE void store(T* address, const T& value) {
  *detail::as_global(address) = bit_cast<detail::BitsOf<T>>(value);
}

template <class T>
SGLK_DEVICE T load_streaming(const T* address) {
  return bit_cast<T>(__ldcs(detail::as_global(address)));
}

template <class T>
SGLK_DEVICE void store_streaming(T* address, const T& value) {
  __stcs(detail::as_global(address), bit_cast<detail::BitsOf<T>>(value));
}

}  // namespace sglk
