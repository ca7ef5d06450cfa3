// Qualifiers, a thread's place in the grid, and the workgroup's barrier and LDS.
#pragma once

#include "kernel_sources/platform/vocabulary.h"

#define SGLK_DEVICE __attribute__((device, always_inline)) inline
#define SGLK_SHARED __attribute__((shared))

#define SGLK_ENTRY(name, threads, resident_blocks, Args)                                                    \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, threads),                                \
                            amdgpu_waves_per_eu(sglk::waves_per_simd((threads) * (resident_blocks))))) void \
  name(const Args args)

namespace sglk {

#if defined(__GFX9__)
static_assert(kWaveSize == 64, "the host's description of this target is wrong");
#else
static_assert(kWaveSize == 32, "the host's description of this target is wrong");
#endif

constexpr int waves_per_simd(int resident_threads) {
  constexpr int kSimds = 4, kMaxWaves = 8;
  const int waves = ceil_div(resident_threads, kSimds * kWaveSize);
  return waves < kMaxWaves ? waves : kMaxWaves;
}

template <class To, class From>
SGLK_DEVICE To bit_cast(const From& from) {
  return __builtin_bit_cast(To, from);
}

// Asks for every 64-byte line of the kernel's arguments at once. The compiler would load each where it is
// first needed, and a wave would wait for one cold miss after another.
template <class Args>
SGLK_DEVICE void fetch_arguments(const Args& args) {
  constexpr int kLineWords = 16, kLast = Words<Args>::kCount - 1;
  if constexpr (kLast >= kLineWords) {
    const auto all = bit_cast<Words<Args>>(args);
    const auto of_line = [&](int line) {
      return all.words[line * kLineWords < kLast ? line * kLineWords : 0];
    };
    asm volatile("" ::"s"(of_line(0)), "s"(of_line(1)), "s"(of_line(2)), "s"(of_line(3)),
                 "s"(all.words[kLast]));
    __builtin_amdgcn_sched_barrier(0);
  }
}

// The kernel's arguments, to be read from the scalar cache again. Those of a long kernel would otherwise all
// stay in scalar registers, and spill.
template <class Args>
SGLK_DEVICE const Args& reread(const Args& /*args*/) {
  auto* segment = __builtin_amdgcn_kernarg_segment_ptr();
  asm volatile("" : "+s"(segment));
  return *(const Args*)segment;
}

// No instruction is scheduled across it. It stops an unrolled loop from starting with all its loads.
SGLK_DEVICE void scheduling_barrier() {
  __builtin_amdgcn_sched_barrier(0);
}

SGLK_DEVICE u32 thread_index() {
  return __builtin_amdgcn_workitem_id_x();
}
SGLK_DEVICE u32 block_index() {
  return __builtin_amdgcn_workgroup_id_x();
}
SGLK_DEVICE u32 block_index_y() {
  return __builtin_amdgcn_workgroup_id_y();
}

// `thread_index`, hidden from loop-invariant code motion. In a long loop the compiler would hoist every value
// that is derived from it, and run out of registers.
SGLK_DEVICE u32 fresh_thread_index() {
  u32 index = thread_index();
  asm volatile("" : "+v"(index));
  return index;
}

// Also orders the workgroup's accesses, to LDS and to global memory.
SGLK_DEVICE void block_barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// The same for LDS alone. On RDNA the other would wait for every load in flight.
SGLK_DEVICE void lds_barrier() {
#if __clang_major__ >= 20
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "local");
#else
  block_barrier();
#endif
}

// The LDS that the launch asked for, aligned to a pack.
template <class T>
SGLK_DEVICE T* dynamic_lds() {
  extern SGLK_SHARED __attribute__((aligned(kPackBytes))) u8 launch_lds[];
  return reinterpret_cast<T*>(launch_lds);
}

// For the body of a polling loop.
SGLK_DEVICE void pause() {
  __builtin_amdgcn_s_sleep(1);
}

// Ticks at the device's `clock_hz`.
SGLK_DEVICE u64 wall_clock() {
  return __builtin_readsteadycounter();
}

}  // namespace sglk
