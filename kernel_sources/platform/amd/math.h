// Operations that are one instruction, or nearly.
#pragma once

#include "kernel_sources/platform/amd/thread.h"

namespace sglk {

// Within two units in the last place. Subnormal arguments and results may count as zero.
SGLK_DEVICE float fast_exp2(float x) {
  return __builtin_amdgcn_exp2f(x);
}
SGLK_DEVICE float fast_log2(float x) {
  return __builtin_amdgcn_logf(x);
}
SGLK_DEVICE float fast_reciprocal(float x) {
  return __builtin_amdgcn_rcpf(x);
}
SGLK_DEVICE float fast_rsqrt(float x) {
  return __builtin_amdgcn_rsqf(x);
}

SGLK_DEVICE float fma(float a, float b, float c) {
  return __builtin_fmaf(a, b, c);
}
SGLK_DEVICE float abs(float x) {
  return __builtin_fabsf(x);
}

// Given one NaN, these return the other argument.
SGLK_DEVICE float maximum(float a, float b) {
  return __builtin_fmaxf(a, b);
}
SGLK_DEVICE float minimum(float a, float b) {
  return __builtin_fminf(a, b);
}

// NaN gives one of the limits.
SGLK_DEVICE float clamp(float x, float low, float high) {
  return __builtin_amdgcn_fmed3f(x, low, high);
}

// To [-limit, limit].
SGLK_DEVICE float clamp_keeping_nan(float x, float limit) {
  return __builtin_isnan(x) ? x : clamp(x, -limit, limit);
}

// Clamps to [0, 1], as part of the instruction that made `x`. NaN gives 0.
SGLK_DEVICE float saturate(float x) {
  return clamp(x, 0.0F, 1.0F);
}

// An optimizer barrier: the compiler forgets how `value` was made, so it cannot fuse or rearrange across it.
template <class T>
SGLK_DEVICE T opaque(T value) {
  asm("" : "+v"(value));
  return value;
}

// The same, and two uses are never merged. Values derived from it are computed again, and hold no registers
// in between.
SGLK_DEVICE u32 fresh(u32 value) {
  asm volatile("" : "+v"(value));
  return value;
}

SGLK_DEVICE int popcount(u32 bits) {
  return __builtin_popcount(bits);
}
SGLK_DEVICE int popcount(u64 bits) {
  return __builtin_popcountl(bits);
}

// These need a bit that is set.
SGLK_DEVICE int count_trailing_zeros(u32 bits) {
  return __builtin_ctz(bits);
}
SGLK_DEVICE int count_trailing_zeros(u64 bits) {
  return __builtin_ctzl(bits);
}
SGLK_DEVICE int floor_log2(u32 bits) {
  return 31 - __builtin_clz(bits);
}
SGLK_DEVICE int floor_log2(u64 bits) {
  return 63 - __builtin_clzl(bits);
}

}  // namespace sglk
