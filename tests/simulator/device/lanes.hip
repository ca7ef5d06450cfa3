// Exchanges between lanes. Lane n starts with 100 + n, and reports what it ends up with.
#include "prelude.h"

constexpr u32 kUnwritten = 7;

// Lanes whose bit is clear in `count` sit the exchange out.
#define EXCHANGE(name, ...)                                    \
  KERNEL(name) {                                               \
    const u32 lane = work_item();                              \
    u32 value = 100 + lane;                                    \
    asm volatile("" : "+v"(value));                            \
    if (args.count >> lane & 1) out(args)[lane] = __VA_ARGS__; \
  }

#define DPP(name, control, rows, banks, zero_if_missing) \
  EXCHANGE(name, __builtin_amdgcn_update_dpp(kUnwritten, value, control, rows, banks, zero_if_missing))

DPP(quad_reverse, 0x1b, 15, 15, false)
DPP(row_shl_3, 0x103, 15, 15, false)
DPP(row_shr_1, 0x111, 15, 15, false)
DPP(row_shr_1_or_zero, 0x111, 15, 15, true)
DPP(row_ror_5, 0x125, 15, 15, false)
DPP(row_mirror, 0x140, 15, 15, false)
DPP(row_half_mirror, 0x141, 15, 15, false)
DPP(row_mirror_masked, 0x140, 0xa, 0x5, true)
DPP(row_share_9, 0x159, 15, 15, false)
EXCHANGE(swizzle_xor_17, __builtin_amdgcn_ds_swizzle(value, 17 << 10 | 31))
EXCHANGE(swizzle_broadcast_5_of_8, __builtin_amdgcn_ds_swizzle(value, 5 << 5 | 24))
EXCHANGE(swizzle_quad_reverse, __builtin_amdgcn_ds_swizzle(value, 0x801b))
EXCHANGE(pull_from_triple, __builtin_amdgcn_ds_bpermute(4 * (3 * lane + 1), value))
EXCHANGE(push_to_next, __builtin_amdgcn_ds_permute(4 * (lane + 1), value))
EXCHANGE(read_first, __builtin_amdgcn_readfirstlane(value))
EXCHANGE(read_21, __builtin_amdgcn_readlane(value, 21))

PORTABLE u32 count_before(u64 mask) {
  return __builtin_amdgcn_mbcnt_hi(mask >> 32, __builtin_amdgcn_mbcnt_lo(mask, 0));
}
EXCHANGE(multiples_of_3_before, count_before(__builtin_amdgcn_ballot_w64(lane % 3 == 0)))

#ifdef __GFX9__
DPP(wave_shr_1, 0x138, 15, 15, false)
DPP(wave_rol_1, 0x134, 15, 15, false)
DPP(row_bcast_15, 0x142, 0xa, 15, false)
DPP(row_bcast_31, 0x143, 0xc, 15, false)
#else
DPP(row_xmask_6, 0x166, 15, 15, false)
EXCHANGE(eight_reverse, __builtin_amdgcn_mov_dpp8(value, 001234567))
EXCHANGE(permlane_reverse,
         __builtin_amdgcn_permlane16(kUnwritten, value, 0x89abcdef, 0x01234567, false, false))
EXCHANGE(permlane_across,
         __builtin_amdgcn_permlanex16(kUnwritten, value, 0x76543210, 0xfedcba98, false, true))
#endif

#ifdef __gfx950__
EXCHANGE(swap_16_first, __builtin_amdgcn_permlane16_swap(value, value + 100, false, false)[0])
EXCHANGE(swap_32_second, __builtin_amdgcn_permlane32_swap(value, value + 100, false, false)[1])
#endif
