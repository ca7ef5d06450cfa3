#include "prelude.h"

template <class T, int kCount>
struct alignas(sizeof(T) * (kCount == 3 ? 1 : kCount)) Group {
  T items[kCount];
};

// Reverses 128 groups by way of LDS.
template <class T>
PORTABLE void reverse_groups(const Arguments& args) {
  SHARED T staged[128];
  staged[work_item()] = in<T>(args)[work_item()];
  staged[work_item() + 64] = in<T>(args)[work_item() + 64];
  barrier();
  out<T>(args)[2 * work_item()] = staged[127 - 2 * work_item()];
  out<T>(args)[2 * work_item() + 1] = staged[126 - 2 * work_item()];
}

KERNEL(reverse_1) {
  reverse_groups<u8>(args);
}
KERNEL(reverse_2) {
  reverse_groups<u16>(args);
}
KERNEL(reverse_4) {
  reverse_groups<u32>(args);
}
KERNEL(reverse_8) {
  reverse_groups<u64>(args);
}
KERNEL(reverse_12) {
  reverse_groups<Group<u32, 3>>(args);
}
KERNEL(reverse_16) {
  reverse_groups<Group<u32, 4>>(args);
}

KERNEL(narrow_loads) {
  using u16x2 = u16 __attribute__((ext_vector_type(2)));
  const u32 i = work_item();
  const u16x2 pair{in<u16>(args)[i], in<u16>(args)[i + 70]};
  out(args)[i] =
      __builtin_bit_cast(u32, pair) + in<i8>(args)[i] + in<i16>(args)[i + 3] + in<i8>(args)[args.count];
}

KERNEL(identify) {
  const u32 x = work_item(), y = __builtin_amdgcn_workitem_id_y(), z = __builtin_amdgcn_workitem_id_z();
  const u32 group_y = __builtin_amdgcn_workgroup_id_y(), group_z = __builtin_amdgcn_workgroup_id_z();
  const u32 size_x = __builtin_amdgcn_workgroup_size_x(), size_y = __builtin_amdgcn_workgroup_size_y();
  const u32 row = (group_z * __builtin_amdgcn_workgroup_size_z() + z) * __builtin_amdgcn_grid_size_y() +
                  group_y * size_y + y;
  const u32 index = row * __builtin_amdgcn_grid_size_x() + workgroup() * size_x + x;
  out(args)[index] += index + 1;
}

constexpr u32 kRelaxed = __ATOMIC_RELAXED, kDevice = __HIP_MEMORY_SCOPE_AGENT;

// Returns a ticket, which is unique if the addition is atomic.
template <class T>
PORTABLE T contribute(T* cells, T value) {
  __hip_atomic_fetch_max(cells + 1, value, kRelaxed, kDevice);
  __hip_atomic_fetch_min(cells + 2, -value, kRelaxed, kDevice);
  __hip_atomic_fetch_xor(cells + 3, value * value, kRelaxed, kDevice);
  __hip_atomic_fetch_or(cells + 4, T{1} << value % 20, kRelaxed, kDevice);
  for (T seen = 0;
       !__hip_atomic_compare_exchange_strong(cells + 5, &seen, seen + 3, kRelaxed, kRelaxed, kDevice);) {
  }
  return __hip_atomic_fetch_add(cells + (value < 0), 1, kRelaxed, kDevice);
}

template <class T>
PORTABLE void atomics_in_lds(const Arguments& args) {
  SHARED T cells[8];
  if (work_item() < 8) cells[work_item()] = 0;
  barrier();
  out<T>(args)[8 + contribute<T>(cells, in<i32>(args)[work_item()])] += 1;
  barrier();
  if (work_item() < 8) out<T>(args)[work_item()] = cells[work_item()];
}

template <class T>
PORTABLE void atomics_in_memory(const Arguments& args) {
  out<T>(args)[8 + contribute<T>(out<T>(args), in<i32>(args)[global_id()])] += 1;
}

KERNEL(lds_atomics_32) {
  atomics_in_lds<i32>(args);
}
KERNEL(lds_atomics_64) {
  atomics_in_lds<i64>(args);
}
KERNEL(global_atomics_32) {
  atomics_in_memory<i32>(args);
}
KERNEL(global_atomics_64) {
  atomics_in_memory<i64>(args);
}

KERNEL(float_atomics) {
  SHARED f32 sum;
  if (work_item() == 0) sum = 0;
  barrier();
  __hip_atomic_fetch_add(&sum, f32(work_item()), kRelaxed, kDevice);
  barrier();
  if (work_item() == 0) __hip_atomic_fetch_add(out<f32>(args), sum, kRelaxed, kDevice);
}

// Both store 5 * k + lane at each index k, replace item `count`, and then sum two items.
template <int kSize, class Array>
PORTABLE void index_array(Array& items, const Arguments& args) {
  for (u32 k = 0; k < kSize; ++k) items[k] = 5 * k + work_item();
  items[args.count] = 1000;
  out(args)[work_item()] = items[args.count - 1] + items[in(args)[work_item()] % kSize];
}

KERNEL(array_in_registers) {
  using Registers = u32 __attribute__((ext_vector_type(32)));
  Registers items;
  index_array<32>(items, args);
}

KERNEL(array_in_private_memory) {
  volatile u32 items[32];
  index_array<32>(items, args);
}

__attribute__((constant)) const u32 kPrimes[]{2, 3, 5, 7, 11, 13, 17, 19};

// Sees only a generic pointer.
__attribute__((device, noinline)) void add_prime(u32* cell, u32 index) {
  *cell += kPrimes[index % 8];
}

KERNEL(calls) {
  SHARED u32 in_lds[64];
  u32 in_private = 100;
  in_lds[work_item()] = 1000;
  add_prime(&in_private, work_item());
  add_prime(&in_lds[work_item()], work_item());
  out(args)[work_item()] = in_private + in_lds[work_item()];
  add_prime(&out(args)[work_item()], work_item());
}

// A buffer of `count` bytes.
KERNEL(buffer_copy) {
  constexpr u32 kRaw = kWaveSize == 64 ? 0x00020000 : 0x31004000;
  const auto from = __builtin_amdgcn_make_buffer_rsrc(const_cast<void*>(args.in), 0, args.count, kRaw);
  const auto to = __builtin_amdgcn_make_buffer_rsrc(args.out, 0, 2 * args.count, kRaw);
  const u32 word = __builtin_amdgcn_raw_buffer_load_b32(from, 4 * work_item(), 0, 0);
  __builtin_amdgcn_raw_buffer_store_b32(word, to, 4 * work_item(), 0, 0);
}
