#pragma once

#include "kernel_sources/platform/nvidia/thread.h"

namespace sglk {

SGLK_DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

SGLK_DEVICE float fast_log2(float x) {
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

SGLK_DEVICE float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

SGLK_DEVICE float fast_rsqrt(float x) {
  asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

SGLK_DEVICE float fma(float a, float b, float c) {
  return fmaf(a, b, c);
}
SGLK_DEVICE float abs(float x) {
  return fabsf(x);
}
SGLK_DEVICE float maximum(float a, float b) {
  return fmaxf(a, b);
}
SGLK_DEVICE float minimum(float a, float b) {
  return fminf(a, b);
}
SGLK_DEVICE float clamp(float x, float low, float high) {
  return fminf(fmaxf(x, low), high);
}

SGLK_DEVICE float clamp_keeping_nan(float x, float limit) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(-limit));
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(limit));
  return x;
}

SGLK_DEVICE float saturate(float x) {
  return __saturatef(x);
}

template <class T>
SGLK_DEVICE T opaque(T value) {
  u32 bits = bit_cast<u32>(value);
  asm("" : "+r"(bits));
  return bit_cast<T>(bits);
}

SGLK_DEVICE u32 fresh(u32 value) {
  asm volatile("" : "+r"(value));
  return value;
}

SGLK_DEVICE int popcount(u32 bits) {
  return __popc(bits);
}
SGLK_DEVICE int popcount(u64 bits) {
  return __popcll(bits);
}
SGLK_DEVICE int count_trailing_zeros(u32 bits) {
  return __ffs(bits) - 1;
}
SGLK_DEVICE int count_trailing_zeros(u64 bits) {
  return __ffsll(bits) - 1;
}
SGLK_DEVICE int floor_log2(u32 bits) {
  return 31 - __clz(bits);
}
SGLK_DEVICE int floor_log2(u64 bits) {
  return 63 - __clzll(bits);
}

}  // namespace sglk
