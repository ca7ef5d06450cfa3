// Global memory, a value of 1, 2, 4, 8 or 16 bytes in one access. The address is a multiple of that size.
#pragma once

#include "kernel_sources/platform/amd/thread.h"

namespace sglk {
namespace detail {

template <int kBytes>
struct Access {
  using Bits = u32 __attribute__((ext_vector_type(kBytes / sizeof(u32))));
};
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

template <class T>
using BitsOf = typename Access<sizeof(T)>::Bits;

// Naming the address space avoids flat instructions, which also wait on LDS's counter.
template <class T>
SGLK_DEVICE auto* as_global(const T* address) {
  return (__attribute__((address_space(1))) BitsOf<T>*)address;
}

struct __attribute__((packed, aligned(sizeof(u16)))) Unaligned {
  Access<kPackBytes>::Bits bits;
};

SGLK_DEVICE auto* as_unaligned(const void* address) {
  return (__attribute__((address_space(1))) Unaligned*)address;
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

// For whole words that this kernel never writes. Where the address is the same in every lane, it is a scalar
// load, which holds up no vector access.
template <class T>
SGLK_DEVICE T load_constant(const T* address) {
  return bit_cast<T>(+*(const __attribute__((address_space(4))) detail::BitsOf<T>*)address);
}

// For 16 bytes at any even address. The hardware splits the access if it has to.
template <class T>
SGLK_DEVICE T load_unaligned(const void* address) {
  const detail::BitsOf<T> bits = detail::as_unaligned(address)->bits;
  return bit_cast<T>(bits);
}

template <class T>
SGLK_DEVICE void store_unaligned(void* address, const T& value) {
  detail::as_unaligned(address)->bits = bit_cast<detail::BitsOf<T>>(value);
}

// Tells the compiler that an address is global, so that atomic operations on it are not flat instructions.
template <class T>
SGLK_DEVICE T* in_global_memory(T* address) {
  return (T*)(__attribute__((address_space(1))) T*)reinterpret_cast<u64>(address);
}

// For data that will not be wanted again soon, and should not push other data out of the caches.
template <class T>
SGLK_DEVICE T load_streaming(const T* address) {
  return bit_cast<T>(__builtin_nontemporal_load(detail::as_global(address)));
}

template <class T>
SGLK_DEVICE void store_streaming(T* address, const T& value) {
  __builtin_nontemporal_store(bit_cast<detail::BitsOf<T>>(value), detail::as_global(address));
}

// The places that a lane visits in a loop: `first` and `index` are the same in every lane, and `own` is not.
// Here the scalar unit steps through them, so they cost no vector instruction. Offsets are under 4 GiB.
class LanePointer {
 public:
  LanePointer() = default;
  SGLK_DEVICE LanePointer(const void* first, u32 own) : first_(static_cast<const u8*>(first)), own_(own) {}

  SGLK_DEVICE const u8* at(u32 index, u32 stride) const { return first_ + index * stride + own_; }

 private:
  const u8* first_;
  u32 own_;
};

// Goes after a batch of loads, and waits for none. Without it the compiler moves each load down into the
// branch that uses it, where they run one after another.
SGLK_DEVICE void issue_loads() {
  asm volatile("" ::: "memory");
  __builtin_amdgcn_sched_barrier(0);  // or the scheduler puts arithmetic, and its waits, between the loads
}

// The same, and waits for the batch. CDNA counts loads and stores together, so a later wait for one of these
// loads would also wait for every store since.
SGLK_DEVICE void await_loads() {
  issue_loads();
#if defined(__GFX9__)
  constexpr int kNoVectorAccessLeft = 0x0F70;
  __builtin_amdgcn_s_waitcnt(kNoVectorAccessLeft);
#endif
}

}  // namespace sglk
