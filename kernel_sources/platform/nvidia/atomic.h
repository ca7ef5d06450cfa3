#pragma once

#include "kernel_sources/platform/nvidia/thread.h"

#define SGLK_SCOPED_ATOMIC(name, builtin)                                            \
  template <Scope kScope, class T>                                                   \
  SGLK_DEVICE T name(T* address, T value) {                                          \
    if constexpr (kScope == Scope::kBlock) return builtin##_block(address, value);   \
    if constexpr (kScope == Scope::kDevice) return builtin(address, value);          \
    if constexpr (kScope == Scope::kSystem) return builtin##_system(address, value); \
  }

namespace sglk {

SGLK_SCOPED_ATOMIC(atomic_add, atomicAdd)
SGLK_SCOPED_ATOMIC(atomic_or, atomicOr)
SGLK_SCOPED_ATOMIC(atomic_max, atomicMax)
SGLK_SCOPED_ATOMIC(atomic_min, atomicMin)

template <Scope kScope>
SGLK_DEVICE u64 atomic_exchange(u64* address, u64 value) {
  auto* word = reinterpret_cast<unsigned long long*>(address);
  return kScope == Scope::kSystem ? atomicExch_system(word, value) : atomicExch(word, value);
}

// A volatile access is a relaxed one at system scope.
template <Scope kScope, class T>
SGLK_DEVICE T atomic_load(const T* address) {
  return *static_cast<const volatile T*>(address);
}

template <Scope kScope, class T, class Value>
SGLK_DEVICE void atomic_store(T* address, Value value) {
  *static_cast<volatile T*>(address) = value;
}

template <Scope kScope>
SGLK_DEVICE void fence_release() {
  if constexpr (kScope == Scope::kBlock) asm volatile("fence.acq_rel.cta;" ::: "memory");
  if constexpr (kScope == Scope::kDevice) asm volatile("fence.acq_rel.gpu;" ::: "memory");
  if constexpr (kScope == Scope::kSystem) asm volatile("fence.acq_rel.sys;" ::: "memory");
}

// A fence here covers the accesses of every thread that met this one at a barrier.
SGLK_DEVICE void await_memory() {}

template <Scope kScope>
SGLK_DEVICE void fence_acquire() {
  fence_release<kScope>();
}

}  // namespace sglk
