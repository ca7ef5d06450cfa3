// Collectives over a workgroup of whole waves. Every thread must take part. The caller owns the LDS, and puts
// a barrier before it uses the same storage again.
#pragma once

#include "kernel_sources/common/math.h"
#include "kernel_sources/common/pack.h"

namespace sglk {

SGLK_DEVICE u32 wave_index() {
  return uniform(thread_index() / kWaveSize);
}

SGLK_DEVICE u32 fresh_lane_index() {
  return fresh_thread_index() % kWaveSize;
}

template <class T, int kThreads>
struct WaveResults {
  static_assert(kThreads % kWaveSize == 0);
  static constexpr int kWaves = kThreads / kWaveSize;
  T of_wave[kWaves];
};

// Every thread gets the result. The number of waves is a power of two.
template <class T, int kThreads, class Combine>
SGLK_DEVICE T block_reduce(T value, Combine combine, WaveResults<T, kThreads>& lds) {
  constexpr int kWaves = kThreads / kWaveSize;
  const u32 thread = fresh_thread_index();
  value = wave_reduce(value, combine);
  if (thread % kWaveSize == 0) lds.of_wave[thread / kWaveSize] = value;
  block_barrier();
  return wave_reduce<kWaves>(lds.of_wave[thread % kWaves], combine);
}

template <class T>
struct PrefixSum {
  T below;  // over the threads before this one
  T total;
};

template <class T, int kThreads>
SGLK_DEVICE PrefixSum<T> block_prefix_sum(T value, WaveResults<T, kThreads>& lds) {
  const u32 thread = fresh_thread_index(), lane = thread % kWaveSize, wave = thread / kWaveSize;
  const T within_wave = wave_inclusive_sum(value);
  if (lane == kWaveSize - 1) lds.of_wave[wave] = within_wave;
  block_barrier();
  const T of_wave = lane < kThreads / kWaveSize ? lds.of_wave[lane] : T{};
  const T earlier_waves = wave_reduce(lane < wave ? of_wave : T{}, Sum{});
  return {earlier_waves + within_wave - value, wave_reduce(of_wave, Sum{})};
}

}  // namespace sglk
