// Kernels with a planted mistake, each beside the same kernel without it.
#include "prelude.h"

template <bool kWithBarrier>
PORTABLE void reverse(const Arguments& args) {
  SHARED u32 staged[256];
  staged[work_item()] = work_item();
  if (kWithBarrier) barrier();
  out(args)[work_item()] = staged[255 - work_item()];
}

KERNEL(reverse_with_barrier) {
  reverse<true>(args);
}
KERNEL(reverse_without_barrier) {
  reverse<false>(args);
}

// One wave's word is read by all, and then used again. Without the barrier, that is seldom too soon.
template <bool kWithBarrier, bool kIsAtomic>
PORTABLE void reuse(const Arguments& args) {
  SHARED u32 word;
  if (work_item() == 0) word = 1;
  barrier();
  out(args)[work_item()] = __atomic_load_n(&word, __ATOMIC_RELAXED);
  if (kWithBarrier) barrier();
  if (kIsAtomic) __atomic_fetch_add(&word, 1, __ATOMIC_RELAXED);
  if (!kIsAtomic && work_item() == 0) __atomic_store_n(&word, 2, __ATOMIC_RELAXED);
}

KERNEL(overwrite_with_barrier) {
  reuse<true, false>(args);
}
KERNEL(overwrite_without_barrier) {
  reuse<false, false>(args);
}
KERNEL(count_with_barrier) {
  reuse<true, true>(args);
}
KERNEL(count_without_barrier) {
  reuse<false, true>(args);
}

// Sums the work-item numbers of each supposed wave, and adds up the waves.
template <u32 kAssumedLanes>
PORTABLE void sum(const Arguments& args) {
  u32 total = work_item();
  for (u32 distance = 1; distance < kAssumedLanes; distance *= 2) {
    total += __builtin_amdgcn_ds_bpermute(4 * (work_item() ^ distance), total);
  }
  if (work_item() % kAssumedLanes == 0) __atomic_fetch_add(out(args), total, __ATOMIC_RELAXED);
}

KERNEL(sum_by_wave_size) {
  sum<kWaveSize>(args);
}
KERNEL(sum_by_64_lanes) {
  sum<64>(args);
}

KERNEL(store_to_lds) {
  extern SHARED u32 dynamic[];
  dynamic[work_item() + args.count] = 1;
  barrier();
  out(args)[work_item()] = dynamic[work_item()];
}

KERNEL(read_unwritten_lds) {
  extern SHARED u32 dynamic[];
  out(args)[work_item()] = dynamic[work_item()];
}

KERNEL(read_unwritten_register) {
  u32 value;
  asm volatile("v_mov_b32 %0, v20" : "=v"(value) : : "v20");
  out(args)[work_item()] = value;
}

KERNEL(trap) {
  __builtin_trap();
}
