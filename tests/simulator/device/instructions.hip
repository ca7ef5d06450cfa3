// Instructions that no portable expression reaches. Each kernel maps one word to another.
#include "prelude.h"

#define MAP(name, ...)                                        \
  KERNEL(name) {                                              \
    const u32 word = in(args)[global_id()];                   \
    const f32 x = __builtin_bit_cast(f32, word);              \
    const auto result = __VA_ARGS__;                          \
    out(args)[global_id()] = __builtin_bit_cast(u32, result); \
  }

// %0 starts as 0x11223344, and %1 is the input.
#define ASSEMBLY(name, text)                                  \
  KERNEL(name) {                                              \
    u32 result = 0x11223344;                                  \
    asm("" text : "+v"(result) : "v"(in(args)[global_id()])); \
    out(args)[global_id()] = result;                          \
  }

using f16x2 = f16 __attribute__((ext_vector_type(2)));

MAP(to_bf16, u32{__builtin_bit_cast(u16, __bf16(x))})
MAP(to_f16_toward_zero, __builtin_amdgcn_cvt_pkrtz(x, 0))
MAP(exp2, __builtin_amdgcn_exp2f(x))
MAP(log2, __builtin_amdgcn_logf(x))
MAP(rcp, __builtin_amdgcn_rcpf(x))
MAP(rsq, __builtin_amdgcn_rsqf(x))
MAP(sin_of_turns, __builtin_amdgcn_sinf(x))
MAP(expf, __builtin_expf(x))
MAP(med3, __builtin_amdgcn_fmed3f(x, -2, 3))
MAP(dot2, __builtin_amdgcn_fdot2(__builtin_bit_cast(f16x2, word), f16x2{3, -5}, 0.25F, false))
MAP(dot4, __builtin_amdgcn_udot4(word, 0x01020304, 9, false))
MAP(reverse, __builtin_bitreverse32(word))
MAP(permute_signs, __builtin_amdgcn_perm(word, ~word, 0x0d0c0b08))
ASSEMBLY(to_i32, "v_cvt_i32_f32 %0, %1")
ASSEMBLY(to_u32, "v_cvt_u32_f32 %0, %1")
ASSEMBLY(doubled_and_clamped, "v_add_f32_e64 %0, -|%1|, 1.0 clamp mul:2")

#if __has_builtin(__builtin_amdgcn_cvt_pk_fp8_f32)
MAP(to_fp8, __builtin_amdgcn_cvt_pk_fp8_f32(0, x, 0x1234, true))
MAP(to_bf8, __builtin_amdgcn_cvt_pk_bf8_f32(0, x, 0x1234, true))
MAP(from_fp8, __builtin_amdgcn_cvt_f32_fp8(word, 3))
MAP(from_bf8, __builtin_amdgcn_cvt_pk_f32_bf8(word, true)[1])
#endif

#if defined(__GFX9__) || defined(__GFX10__)
ASSEMBLY(sdwa,
         "v_xor_b32_sdwa %0, sext(%1), %1 dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE "
         "src0_sel:BYTE_1 src1_sel:WORD_1")
#else
// Each half reads what the other writes.
KERNEL(dual_issue) {
  u32 result = in(args)[global_id()];
  asm("v_mov_b32 v10, %0\n v_mov_b32 v11, 3\n"
      "v_dual_mov_b32 v10, v11 :: v_dual_lshlrev_b32 v11, 1, v10\n"
      "v_xor_b32 %0, v10, v11"
      : "+v"(result)
      :
      : "v10", "v11");
  out(args)[global_id()] = result;
}
#endif
