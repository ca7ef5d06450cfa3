// Vector moves, logic and integer arithmetic.
#include "tools/simulator/isa/arithmetic.h"
#include "tools/simulator/isa/vector_table.h"

namespace sglk::sim {
namespace {

constexpr u32 u24(u32 value) {
  return value & 0xffffff;
}

constexpr i32 i24(u32 value) {
  return static_cast<i32>(value << 8) >> 8;
}

constexpr u32 permute_bytes(u32 high, u32 low, u32 selectors) {
  u32 result = 0;
#pragma GCC unroll 4
  for (int byte = 0; byte < 4; ++byte) {
    const u32 selector = selectors >> 8 * byte & 0xff;
    const u32 copied = (selector & 4 ? high : low) >> 8 * (selector & 3) & 0xff;
    const u32 sign = ((selector & 2 ? high : low) >> (15 + 16 * (selector & 1)) & 1) * 0xff;
    result |= (selector < 8 ? copied : selector < 12 ? sign : selector == 12 ? 0 : 0xff) << 8 * byte;
  }
  return result;
}

constexpr u32 apply_truth_table(u32 a, u32 b, u32 c, u32 table) {
  u32 result = 0;
#pragma GCC unroll 8
  for (u32 row = 0; row < 8; ++row) {
    result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c) & -(table >> row & 1);
  }
  return result;
}

template <class Element>
constexpr u32 dot(u32 a, u32 b, u32 sum) {
  for (u32 shift = 0; shift < 32; shift += 8 * sizeof(Element)) {
    sum += static_cast<u32>(Element(a >> shift)) * static_cast<u32>(Element(b >> shift));
  }
  return sum;
}

template <class Element>
constexpr u32 sum_of_differences(u32 a, u32 b, u32 sum) {
  for (u32 shift = 0; shift < 32; shift += 8 * sizeof(Element)) {
    sum += greatest<Element>(a >> shift, b >> shift) - least<Element>(a >> shift, b >> shift);
  }
  return sum;
}

constexpr Flagged<u64> multiply_add_wide(u32 a, u32 b, u64 c) {
  const u64 sum = u64{a} * b + c;
  return {sum, sum < c};
}

// The flag is bit 64 of the exact sum.
constexpr Flagged<u64> multiply_add_wide(i32 a, i32 b, i64 c) {
  const u64 product = i64{a} * b;
  const u64 sum = product + c;
  return {sum, ((product & c) | ((product ^ c) & ~sum)) >> 63 != 0};
}

void add_logic(VectorTable& t) {
  t.add("v_mov_b32 v_accvgpr_read_b32 v_accvgpr_write_b32 v_accvgpr_mov_b32", "v_mov_b16",
        [](u32 a) { return a; });
  t.add("v_mov_b64", [](u64 a) { return a; });
  t.add("v_cndmask_b32", "v_cndmask_b16", [](u32 a, u32 b, bool pick) { return pick ? b : a; });
  t.add("v_not_b32", "v_not_b16", [](u32 a) { return ~a; });
  t.add("v_and_b32", "v_and_b16", [](u32 a, u32 b) { return a & b; });
  t.add("v_or_b32", "v_or_b16", [](u32 a, u32 b) { return a | b; });
  t.add("v_xor_b32", "v_xor_b16", [](u32 a, u32 b) { return a ^ b; });
  t.add("v_xnor_b32", [](u32 a, u32 b) { return ~(a ^ b); });
  t.add("v_or3_b32", [](u32 a, u32 b, u32 c) { return a | b | c; });
  t.add("v_xor3_b32", [](u32 a, u32 b, u32 c) { return a ^ b ^ c; });
  t.add("v_and_or_b32", [](u32 a, u32 b, u32 c) { return (a & b) | c; });
  const VectorOperation bitop = [](u32 a, u32 b, u32 c, Immediate table) {
    return apply_truth_table(a, b, c, table.value);
  };
  t.add("v_bitop3_b32", bitop, kTakesTruthTable);
  t.add("v_bitop3_b16", bitop.narrowed(), kTakesTruthTable);
}

void add_shifts_and_fields(VectorTable& t) {
  t.add("v_lshlrev_b16", [](u16 n, u16 a) -> u16 { return a << (n & 15); });
  t.add("v_lshrrev_b16", [](u16 n, u16 a) -> u16 { return a >> (n & 15); });
  t.add("v_ashrrev_i16", [](u16 n, i16 a) -> i16 { return a >> (n & 15); });
  t.add("v_lshlrev_b32", [](u32 n, u32 a) { return a << (n & 31); });
  t.add("v_lshrrev_b32", [](u32 n, u32 a) { return a >> (n & 31); });
  t.add("v_ashrrev_i32", [](u32 n, i32 a) { return a >> (n & 31); });
  t.add("v_lshlrev_b64", [](u32 n, u64 a) { return a << (n & 63); });
  t.add("v_lshrrev_b64", [](u32 n, u64 a) { return a >> (n & 63); });
  t.add("v_ashrrev_i64", [](u32 n, i64 a) { return a >> (n & 63); });
  t.add("v_lshl_or_b32", [](u32 a, u32 n, u32 c) { return a << (n & 31) | c; });
  t.add("v_lshl_add_u32", [](u32 a, u32 n, u32 c) { return (a << (n & 31)) + c; });
  t.add("v_lshl_add_u64", [](u64 a, u32 n, u64 c) { return (a << (n & 7)) + c; });
  t.add("v_add_lshl_u32", [](u32 a, u32 b, u32 n) { return (a + b) << (n & 31); });
  t.add("v_alignbit_b32", [](u32 high, u32 low, u16 n) -> u32 { return join(low, high) >> (n & 31); });
  t.add("v_alignbyte_b32", [](u32 high, u32 low, u16 n) -> u32 { return join(low, high) >> 8 * (n & 3); });
  t.add("v_perm_b32", [](u32 high, u32 low, u32 picks) { return permute_bytes(high, low, picks); });
  t.add("v_bfe_u32", [](u32 a, u32 offset, u32 width) { return bit_field(a, offset & 31, width & 31); });
  t.add("v_bfe_i32", [](i32 a, u32 offset, u32 width) { return bit_field(a, offset & 31, width & 31); });
  t.add("v_bfi_b32", [](u32 mask, u32 a, u32 b) { return (mask & a) | (~mask & b); });
  t.add("v_bfm_b32", [](u32 width, u32 offset) { return low_bits(width & 31) << (offset & 31); });
  t.add("v_bfrev_b32", [](u32 a) { return reverse_bits(a); });
  t.add("v_ffbh_u32 v_clz_i32_u32", [](u32 a) { return leading_zeros(a); });
  t.add("v_ffbl_b32 v_ctz_i32_b32", [](u32 a) { return trailing_zeros(a); });
  t.add("v_ffbh_i32 v_cls_i32", [](i32 a) { return leading_sign_bits(a); });
  t.add("v_bcnt_u32_b32", [](u32 a, u32 b) { return count_ones(a) + b; });
  t.add("v_mbcnt_lo_u32_b32",
        [](u32 mask, u32 b, Lane lane) { return count_ones(mask & low_bits(lane.number)) + b; });
  t.add("v_mbcnt_hi_u32_b32", [](u32 mask, u32 b, Lane lane) {
    return count_ones(mask & low_bits(greatest(lane.number, 32U) - 32)) + b;
  });
}

void add_sums(VectorTable& t) {
  const VectorOperation add = [](u32 a, u32 b) { return a + b; };
  const VectorOperation sub = [](u32 a, u32 b) { return a - b; };
  const VectorOperation subrev = [](u32 a, u32 b) { return b - a; };
  t.add("v_add_u32 v_add_nc_u32", or_saturating(add, [](u32 a, u32 b) { return a + least(b, ~a); }));
  t.add("v_sub_u32 v_sub_nc_u32", "v_sub_u16 v_sub_nc_u16",
        or_saturating(sub, [](u32 a, u32 b) { return a - least(a, b); }));
  t.add("v_subrev_u32 v_subrev_nc_u32", "v_subrev_u16",
        or_saturating(subrev, [](u32 a, u32 b) { return b - least(a, b); }));
  t.add("v_add_i32 v_add_nc_i32", or_saturating(add, [](i32 a, i32 b) { return saturate<i32>(i64{a} + b); }));
  t.add("v_sub_i32 v_sub_nc_i32", or_saturating(sub, [](i32 a, i32 b) { return saturate<i32>(i64{a} - b); }));
  t.add("v_add_u16 v_add_nc_u16",
        or_saturating(add.narrowed(), [](u16 a, u16 b) { return saturate<u16>(a + b); }));
  t.add("v_add_i16 v_add_nc_i16",
        or_saturating(add.narrowed(), [](i16 a, i16 b) { return saturate<i16>(a + b); }), kKeepsOtherHalf);
  t.add("v_sub_i16 v_sub_nc_i16",
        or_saturating(sub.narrowed(), [](i16 a, i16 b) { return saturate<i16>(a - b); }), kKeepsOtherHalf);
  t.add("v_add3_u32", [](u32 a, u32 b, u32 c) { return a + b + c; });
  t.add("v_xad_u32", [](u32 a, u32 b, u32 c) { return (a ^ b) + c; });
  t.add("v_sad_u32", [](u32 a, u32 b, u32 c) { return sum_of_differences<u32>(a, b, c); });
  t.add("v_sad_u16", [](u32 a, u32 b, u32 c) { return sum_of_differences<u16>(a, b, c); });
  t.add("v_sad_u8", [](u32 a, u32 b, u32 c) { return sum_of_differences<u8>(a, b, c); });

  t.add("v_add_co_u32", [](u32 a, u32 b) { return add_with_carry(a, b, false); });
  t.add("v_sub_co_u32", [](u32 a, u32 b) { return subtract_with_borrow(a, b, false); });
  t.add("v_subrev_co_u32", [](u32 a, u32 b) { return subtract_with_borrow(b, a, false); });
  t.add("v_addc_co_u32 v_add_co_ci_u32", [](u32 a, u32 b, bool c) { return add_with_carry(a, b, c); });
  t.add("v_subb_co_u32 v_sub_co_ci_u32", [](u32 a, u32 b, bool c) { return subtract_with_borrow(a, b, c); });
  t.add("v_subbrev_co_u32 v_subrev_co_ci_u32",
        [](u32 a, u32 b, bool c) { return subtract_with_borrow(b, a, c); });
}

void add_products(VectorTable& t) {
  t.add("v_mul_lo_u32", "v_mul_lo_u16", [](u32 a, u32 b) { return a * b; });
  t.add("v_mul_hi_u32", [](u32 a, u32 b) -> u32 { return u64{a} * b >> 32; });
  t.add("v_mul_hi_i32", [](i32 a, i32 b) -> i32 { return i64{a} * b >> 32; });
  t.add("v_mul_u32_u24", [](u32 a, u32 b) { return u24(a) * u24(b); });
  t.add("v_mul_i32_i24", [](u32 a, u32 b) { return u32(i24(a)) * i24(b); });
  t.add("v_mul_hi_u32_u24", [](u32 a, u32 b) -> u32 { return u64{u24(a)} * u24(b) >> 32; });
  t.add("v_mul_hi_i32_i24", [](u32 a, u32 b) -> i32 { return i64{i24(a)} * i24(b) >> 32; });
  t.add("v_mad_u32_u24", [](u32 a, u32 b, u32 c) { return u24(a) * u24(b) + c; });
  t.add("v_mad_i32_i24", [](u32 a, u32 b, u32 c) { return u32(i24(a)) * i24(b) + c; });
  t.add("v_mad_u16 v_mad_i16", [](u16 a, u16 b, u16 c) -> u16 { return u32{a} * b + c; });
  t.add("v_mad_legacy_u16 v_mad_legacy_i16", [](u16 a, u16 b, u16 c) -> u32 { return u16(u32{a} * b + c); });
  t.add("v_mad_u32_u16", [](u16 a, u16 b, u32 c) { return u32{a} * b + c; });
  t.add("v_mad_i32_i16", [](i16 a, i16 b, u32 c) { return u32(a * b) + c; });
  t.add("v_mad_u64_u32 v_mad_co_u64_u32", [](u32 a, u32 b, u64 c) { return multiply_add_wide(a, b, c); });
  t.add("v_mad_i64_i32 v_mad_co_i64_i32", [](i32 a, i32 b, i64 c) { return multiply_add_wide(a, b, c); });
  t.add("v_dot4_u32_u8", [](u32 a, u32 b, u32 c) { return dot<u8>(a, b, c); });
  t.add("v_dot4_i32_i8", [](u32 a, u32 b, u32 c) { return dot<i8>(a, b, c); });
  t.add("v_dot2_u32_u16", [](u32 a, u32 b, u32 c) { return dot<u16>(a, b, c); });
  t.add("v_dot2_i32_i16", [](u32 a, u32 b, u32 c) { return dot<i16>(a, b, c); });
  t.add_form("v_dot4c_i32_i8", "v_dot4_i32_i8", kAccumulates);
  t.add_form("v_dot2c_i32_i16", "v_dot2_i32_i16", kAccumulates);
}

void add_extremes(VectorTable& t) {
  t.add("v_min_u32", "v_min_u16", [](u32 a, u32 b) { return least(a, b); });
  t.add("v_min_i32", "v_min_i16", [](i32 a, i32 b) { return least(a, b); });
  t.add("v_max_u32", "v_max_u16", [](u32 a, u32 b) { return greatest(a, b); });
  t.add("v_max_i32", "v_max_i16", [](i32 a, i32 b) { return greatest(a, b); });
  t.add("v_min3_u32", "v_min3_u16", [](u32 a, u32 b, u32 c) { return least(least(a, b), c); });
  t.add("v_min3_i32", "v_min3_i16", [](i32 a, i32 b, i32 c) { return least(least(a, b), c); });
  t.add("v_max3_u32", "v_max3_u16", [](u32 a, u32 b, u32 c) { return greatest(greatest(a, b), c); });
  t.add("v_max3_i32", "v_max3_i16", [](i32 a, i32 b, i32 c) { return greatest(greatest(a, b), c); });
  t.add("v_med3_u32", "v_med3_u16", [](u32 a, u32 b, u32 c) { return median(a, b, c); });
  t.add("v_med3_i32", "v_med3_i16", [](i32 a, i32 b, i32 c) { return median(a, b, c); });
  t.add("v_minmax_u32", [](u32 a, u32 b, u32 c) { return greatest(least(a, b), c); });
  t.add("v_minmax_i32", [](i32 a, i32 b, i32 c) { return greatest(least(a, b), c); });
  t.add("v_maxmin_u32", [](u32 a, u32 b, u32 c) { return least(greatest(a, b), c); });
  t.add("v_maxmin_i32", [](i32 a, i32 b, i32 c) { return least(greatest(a, b), c); });
}

void add_packed(VectorTable& t) {
  t.add_packed("v_pk_add_u16", "v_add_u16");
  t.add_packed("v_pk_add_i16", "v_add_i16");
  t.add_packed("v_pk_sub_u16", "v_sub_u16");
  t.add_packed("v_pk_sub_i16", "v_sub_i16");
  t.add_packed("v_pk_mul_lo_u16", "v_mul_lo_u16");
  t.add_packed("v_pk_mad_u16 v_pk_mad_i16", "v_mad_u16");
  t.add_packed("v_pk_min_u16", "v_min_u16");
  t.add_packed("v_pk_min_i16", "v_min_i16");
  t.add_packed("v_pk_max_u16", "v_max_u16");
  t.add_packed("v_pk_max_i16", "v_max_i16");
  t.add_packed("v_pk_lshlrev_b16", "v_lshlrev_b16");
  t.add_packed("v_pk_lshrrev_b16", "v_lshrrev_b16");
  t.add_packed("v_pk_ashrrev_i16", "v_ashrrev_i16");
}

}  // namespace

void add_integer_operations(VectorTable& table) {
  add_logic(table);
  add_shifts_and_fields(table);
  add_sums(table);
  add_products(table);
  add_extremes(table);
  add_packed(table);
}

}  // namespace sglk::sim
