// What the test kernels have in common. They use nothing of kernel_sources, so that a mistake there cannot
// hide one in the simulator.
#pragma once

#include "interface.h"

#define KERNEL(name) extern "C" __attribute__((global)) void name(const Arguments args)
#define SHARED __attribute__((shared))

using namespace sglk::sim::test;

#ifdef __GFX9__
constexpr u32 kWaveSize = 64;
#else
constexpr u32 kWaveSize = 32;
#endif

PORTABLE u32 work_item() {
  return __builtin_amdgcn_workitem_id_x();
}

PORTABLE u32 workgroup() {
  return __builtin_amdgcn_workgroup_id_x();
}

PORTABLE u32 global_id() {
  return workgroup() * __builtin_amdgcn_workgroup_size_x() + work_item();
}

PORTABLE void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

template <class T = u32>
PORTABLE T* out(const Arguments& args) {
  return static_cast<T*>(args.out);
}

template <class T = u32>
PORTABLE const T* in(const Arguments& args) {
  return static_cast<const T*>(args.in);
}
