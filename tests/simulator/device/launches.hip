#include "prelude.h"

KERNEL(add_count) {
  out(args)[global_id()] = in(args)[global_id()] + args.count;
}

extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, 128))) void small_with_lds(
    const Arguments args) {
  SHARED volatile u32 words[1000];
  words[work_item()] = 0;
}

KERNEL(take_tickets) {
  if (work_item() == 0) out(args)[workgroup() + 1] = __atomic_fetch_add(out(args), 1, __ATOMIC_RELAXED);
}

template <bool kSleeps>
PORTABLE void wait_until(const u32* flag, u32 value) {
  while (__atomic_load_n(flag, __ATOMIC_ACQUIRE) < value) {
    if (kSleeps) __builtin_amdgcn_s_sleep(1);
  }
}

// Each of `count` workgroups waits for all the others, and then reads what the next one wrote.
template <bool kSleeps>
PORTABLE void meet(const Arguments& args) {
  u32* slots = out(args) + 1;
  if (work_item() == 0) {
    slots[workgroup()] = workgroup() + 1;
    __atomic_fetch_add(out(args), 1, __ATOMIC_RELEASE);
    wait_until<kSleeps>(out(args), args.count);
  }
  barrier();
  if (work_item() == 100) slots[args.count + workgroup()] = slots[(workgroup() + 1) % args.count];
}

KERNEL(meet_sleeping) {
  meet<true>(args);
}
KERNEL(meet_polling) {
  meet<false>(args);
}

// Counts up to `count` in `out`, in step with a peer that does so in `in`.
KERNEL(keep_step) {
  for (u32 step = 1; step <= args.count; ++step) {
    __atomic_store_n(out(args), step, __ATOMIC_RELEASE);
    wait_until<true>(in(args), step);
  }
}

KERNEL(wait_ticks) {
  const u64 start = __builtin_readsteadycounter();
  while (__builtin_readsteadycounter() - start < args.count) __builtin_amdgcn_s_sleep(1);
}
