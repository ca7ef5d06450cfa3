#pragma once

#include "kernel_sources/platform/vocabulary.h"

#define SGLK_DEVICE __device__ __forceinline__
#define SGLK_SHARED __shared__

#define SGLK_ENTRY(name, threads, resident_blocks, Args)                 \
  extern "C" __global__ void __launch_bounds__(threads, resident_blocks) \
      name(const __grid_constant__ Args args)

namespace sglk {

static_assert(kWaveSize == 32, "the host's description of this target is wrong");

template <class To, class From>
SGLK_DEVICE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class Args>
SGLK_DEVICE void fetch_arguments(const Args& /*args*/) {}

template <class Args>
SGLK_DEVICE const Args& reread(const Args& args) {
  return args;
}

SGLK_DEVICE void scheduling_barrier() {}

SGLK_DEVICE u32 thread_index() {
  return threadIdx.x;
}
SGLK_DEVICE u32 block_index() {
  return blockIdx.x;
}
SGLK_DEVICE u32 block_index_y() {
  return blockIdx.y;
}
SGLK_DEVICE u32 fresh_thread_index() {
  u32 index;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
  return index;
}

SGLK_DEVICE void block_barrier() {
  __syncthreads();
}

SGLK_DEVICE void lds_barrier() {
  __syncthreads();
}

template <class T>
SGLK_DEVICE T* dynamic_lds() {
  extern SGLK_SHARED __align__(kPackBytes) u8 launch_lds[];
  return reinterpret_cast<T*>(launch_lds);
}

SGLK_DEVICE void pause() {
  __nanosleep(20);
}

SGLK_DEVICE u64 wall_clock() {
  u64 nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
  return nanoseconds;
}

}  // namespace sglk
