// Conversions between number formats.
#include "tools/simulator/isa/arithmetic.h"
#include "tools/simulator/isa/small_floats.h"
#include "tools/simulator/isa/vector_table.h"

namespace sglk::sim {
namespace {

// Truncates and saturates; NaN gives 0.
template <class Integer>
Integer to_integer(f64 value) {
  constexpr f64 kLowest = std::numeric_limits<Integer>::min();
  constexpr f64 kHighest = std::numeric_limits<Integer>::max();
  const f64 bounded = value > kLowest ? (value < kHighest ? value : kHighest) : kLowest;
  return static_cast<Integer>(std::isnan(value) ? 0 : bounded);
}

constexpr u32 pack(u32 low, u32 high) {
  return (low & 0xffff) | high << 16;
}

u32 half_toward_zero(f32 value) {
  const u32 nearest = encode<kHalf>(value);
  return std::fabs(decode<kHalf>(nearest)) > std::fabs(value) ? nearest - 1 : nearest;
}

u32 insert_byte(f32 value, u32 position, u32 word) {
  const u32 shift = 8 * (position & 3);
  return (word & ~(0xffU << shift)) | u32{to_integer<u8>(std::rint(value))} << shift;
}

// Nothing saturates: a value beyond the format's range becomes NaN, or infinity where there is one.
template <FloatFormat kFormat>
void add_eight_bit(VectorTable& t, std::string_view name) {
  t.add(concat({"v_cvt_f32_", name}), [](u8 a) { return decode<kFormat>(a); });
  t.add(concat({"v_cvt_pk_f32_", name}),
        [](u16 a) { return join(bits_of(decode<kFormat>(a)), bits_of(decode<kFormat>(a >> 8))); });
  t.add(
      concat({"v_cvt_pk_", name, "_f32"}),
      [](f32 a, f32 b) -> u16 { return encode<kFormat>(a) | encode<kFormat>(b) << 8; }, kKeepsOtherHalf);
}

void add_integers(VectorTable& t) {
  t.add("v_cvt_f32_i32", "v_cvt_f16_i16", [](i32 a) -> f32 { return a; });
  t.add("v_cvt_f32_u32", "v_cvt_f16_u16", [](u32 a) -> f32 { return a; });
  t.add("v_cvt_f64_i32", [](i32 a) -> f64 { return a; });
  t.add("v_cvt_f64_u32", [](u32 a) -> f64 { return a; });
  t.add("v_cvt_f32_ubyte0", [](u32 a) -> f32 { return i32(a & 0xff); });
  t.add("v_cvt_f32_ubyte1", [](u32 a) -> f32 { return i32(a >> 8 & 0xff); });
  t.add("v_cvt_f32_ubyte2", [](u32 a) -> f32 { return i32(a >> 16 & 0xff); });
  t.add("v_cvt_f32_ubyte3", [](u32 a) -> f32 { return i32(a >> 24); });
  t.add("v_cvt_i32_f32", [](f32 a) { return to_integer<i32>(a); });
  t.add("v_cvt_u32_f32", [](f32 a) { return to_integer<u32>(a); });
  t.add("v_cvt_i32_f64", [](f64 a) { return to_integer<i32>(a); });
  t.add("v_cvt_u32_f64", [](f64 a) { return to_integer<u32>(a); });
  t.add("v_cvt_i16_f16", [](f16 a) { return to_integer<i16>(a.value); });
  t.add("v_cvt_u16_f16", [](f16 a) { return to_integer<u16>(a.value); });
  t.add("v_cvt_flr_i32_f32 v_cvt_floor_i32_f32", [](f32 a) { return to_integer<i32>(std::floor(a)); });
  t.add("v_cvt_rpi_i32_f32 v_cvt_nearest_i32_f32",
        [](f32 a) { return to_integer<i32>(std::floor(a + 0.5)); });
  t.add("v_cvt_i32_i16", [](i16 a) -> i32 { return a; });
  t.add("v_cvt_u32_u16", [](u16 a) -> u32 { return a; });
  t.add("v_cvt_pk_i16_i32", [](i32 a, i32 b) { return pack(saturate<i16>(a), saturate<i16>(b)); });
  t.add("v_cvt_pk_u16_u32", [](u32 a, u32 b) { return pack(saturate<u16>(a), saturate<u16>(b)); });
  t.add("v_cvt_pk_u8_f32", [](f32 a, u32 position, u32 word) { return insert_byte(a, position, word); });
  t.add("v_sat_pk_u8_i16",
        [](u32 a) -> u16 { return saturate<u8>(i16(a)) | saturate<u8>(i16(a >> 16)) << 8; });
  t.add("v_ashr_pk_i8_i32", [](i32 a, i32 b, u32 n) -> u16 {
    return u8(saturate<i8>(a >> (n & 31))) | u8(saturate<i8>(b >> (n & 31))) << 8;
  });
  t.add("v_ashr_pk_u8_i32", [](i32 a, i32 b, u32 n) -> u16 {
    return saturate<u8>(a >> (n & 31)) | saturate<u8>(b >> (n & 31)) << 8;
  });
}

void add_floats(VectorTable& t) {
  t.add("v_cvt_f32_f16", [](f16 a) { return a.value; });
  t.add("v_cvt_f16_f32", [](f32 a) { return f16{a}; });
  t.add("v_cvt_f64_f32", [](f32 a) -> f64 { return a; });
  t.add("v_cvt_f32_f64", [](f64 a) -> f32 { return a; });
  t.add("v_cvt_f32_bf16", [](u16 a) { return decode_bf16(a); });
  t.add("v_cvt_pk_bf16_f32", [](f32 a, f32 b) { return pack(encode_bf16(a), encode_bf16(b)); });
  t.add("v_cvt_pk_f16_f32", [](f32 a, f32 b) { return pack(encode<kHalf>(a), encode<kHalf>(b)); });
  t.add("v_cvt_pkrtz_f16_f32 v_cvt_pk_rtz_f16_f32",
        [](f32 a, f32 b) { return pack(half_toward_zero(a), half_toward_zero(b)); });
  t.add("v_pack_b32_f16", [](HalfBits a, HalfBits b) { return pack(a.bits, b.bits); });
}

void add_scalar_twins(VectorTable& t) {
  for (const std::string_view types : {"f32_i32", "f32_u32", "i32_f32", "u32_f32", "f16_f32", "f32_f16"}) {
    t.add_scalar(concat({"s_cvt_", types}), concat({"v_cvt_", types}));
  }
  t.add_scalar("s_cvt_pk_rtz_f16_f32", "v_cvt_pkrtz_f16_f32");
}

}  // namespace

void add_conversions(VectorTable& table) {
  add_integers(table);
  add_floats(table);
  add_scalar_twins(table);
  if (table.family() == Family::kCdna3) {
    add_eight_bit<kFp8Fnuz>(table, "fp8");
    add_eight_bit<kBf8Fnuz>(table, "bf8");
  } else {
    add_eight_bit<kFp8Ocp>(table, "fp8");
    add_eight_bit<kBf8Ocp>(table, "bf8");
  }
}

}  // namespace sglk::sim
