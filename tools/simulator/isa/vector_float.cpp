// Floating-point arithmetic, in the mode that compilers choose: round to nearest even, denormals kept.
// f16 goes through f32, which has enough digits that the second rounding changes nothing, except in FMA.
#include <numbers>

#include "tools/simulator/isa/arithmetic.h"
#include "tools/simulator/isa/small_floats.h"
#include "tools/simulator/isa/vector_table.h"

namespace sglk::sim {
namespace {

template <class T>
using Limits = std::numeric_limits<T>;

// The f32 transcendental units have no denormals, whatever the mode.
f32 flush(f32 value) {
  return std::fabs(value) < Limits<f32>::min() ? std::copysign(0.0F, value) : value;
}

template <class T>
T propagating_nan(T a, T b, T otherwise) {
  return std::isunordered(a, b) ? Limits<T>::quiet_NaN() : otherwise;
}

template <class T>
T minimum(T a, T b) {
  return propagating_nan(a, b, least(a, b));
}

template <class T>
T maximum(T a, T b) {
  return propagating_nan(a, b, greatest(a, b));
}

f32 times_power_of_two(f32 value, i32 exponent) {
  return static_cast<f32>(value * std::bit_cast<f64>(u64(1023 + std::clamp(exponent, -400, 400)) << 52));
}

template <class T>
T fraction(T value, T just_below_one) {
  const T rest = value - std::floor(value);
  return rest > just_below_one ? just_below_one : rest;
}

template <class T>
T mantissa_of(T value) {
  int exponent = 0;
  return std::frexp(value, &exponent);
}

template <class T>
i32 exponent_of(T value) {
  return std::isfinite(value) && value != 0 ? std::ilogb(value) + 1 : 0;
}

f64 radians(f32 turns) {
  return 2 * std::numbers::pi * std::remainder(f64{turns}, 1.0);
}

f32 dot_halves(u32 a, u32 b, f32 c) {
  return static_cast<f32>(f64{decode<kHalf>(a)} * decode<kHalf>(b) +
                          f64{decode<kHalf>(a >> 16)} * decode<kHalf>(b >> 16) + c);
}

f32 dot_bf16(u32 a, u32 b, f32 c) {
  return static_cast<f32>(f64{decode_bf16(a)} * decode_bf16(b) +
                          f64{decode_bf16(a >> 16)} * decode_bf16(b >> 16) + c);
}

// A correctly rounded quotient is Newton's iteration between these three steps, which keep it clear of
// overflow and denormals.
template <class T, class Wider, int kLargeQuotient>
struct Division {
  static constexpr int kMantissaBits = Limits<T>::digits - 1;
  static constexpr T kScale = sizeof(T) == 4 ? 0x1p64 : 0x1p128;

  static int exponent(T value) { return bits_of(std::fabs(value)) >> kMantissaBits; }

  // `value` is one of the other two. The flag says that only one of them is scaled.
  static Flagged<T> scale(T value, T denominator, T numerator) {
    const bool huge_quotient = exponent(numerator) - exponent(denominator) >= kLargeQuotient;
    const bool tiny_quotient = std::fabs(Wider{numerator}) < std::fabs(Wider{denominator}) * Limits<T>::min();
    const bool huge_denominator = std::fabs(denominator) > 1 / Limits<T>::min();
    const bool tiny_operand = (exponent(denominator) == 0) | (exponent(numerator) <= kMantissaBits + 1);

    const T both = huge_denominator ? 1 / kScale : tiny_operand ? kScale : 1;
    const T if_denominator = huge_quotient ? kScale : huge_denominator ? 1 / kScale : 1;
    const T if_numerator = huge_quotient | huge_denominator ? 1 : kScale;
    const bool only_one = huge_quotient | tiny_quotient;
    const T factor = only_one ? (value == denominator ? if_denominator : if_numerator) : both;
    return {(numerator == 0) | (denominator == 0) ? Limits<T>::quiet_NaN() : value * factor, only_one};
  }

  static T last_step(T a, T b, T quotient, bool rescale) {
    const Wider factor = std::fabs(quotient) >= 2 ? kScale : 1 / kScale;
    return rescale ? static_cast<T>((Wider{a} * b + quotient) * factor) : std::fma(a, b, quotient);
  }

  static T fix_up(T quotient, T denominator, T numerator) {
    constexpr int kVanishes = Limits<T>::min_exponent - Limits<T>::digits - 1;
    const bool is_special =
        (numerator == 0) | (denominator == 0) | !std::isfinite(numerator) | !std::isfinite(denominator);
    T magnitude = std::isnan(quotient) ? Limits<T>::infinity() : std::fabs(quotient);
    magnitude = exponent(numerator) - exponent(denominator) < kVanishes ? 0 : magnitude;
    const T sign = std::bit_cast<T>(bits_of(numerator) ^ bits_of(denominator));
    return is_special ? numerator / denominator : std::copysign(magnitude, sign);
  }
};

using Division32 = Division<f32, f64, 96>;
using Division64 = Division<f64, long double, 768>;

void add_sums_and_products(VectorTable& t) {
  t.add("v_add_f32", "v_add_f16", [](f32 a, f32 b) { return a + b; });
  t.add("v_sub_f32", "v_sub_f16", [](f32 a, f32 b) { return a - b; });
  t.add("v_subrev_f32", "v_subrev_f16", [](f32 a, f32 b) { return b - a; });
  t.add("v_mul_f32", "v_mul_f16", [](f32 a, f32 b) { return a * b; });
  t.add("v_mul_legacy_f32 v_mul_dx9_zero_f32", [](f32 a, f32 b) { return a == 0 || b == 0 ? 0 : a * b; });
  t.add("v_fma_f32 v_fmaak_f32 v_fmamk_f32", [](f32 a, f32 b, f32 c) { return std::fma(a, b, c); });
  t.add("v_fma_f16 v_fmaak_f16 v_fmamk_f16",
        [](f16 a, f16 b, f16 c) { return f16{round_to_odd(f64{a.value} * b.value + c.value)}; });
  t.add("v_mad_f32 v_madak_f32 v_madmk_f32",
        [](f32 a, f32 b, f32 c) { return flush(flush(flush(a) * flush(b)) + flush(c)); });
  t.add("v_ldexp_f32", "v_ldexp_f16", [](f32 a, i32 n) { return times_power_of_two(a, n); });
  t.add_form("v_fmac_f32", "v_fma_f32", kAccumulates);
  t.add_form("v_fmac_f16", "v_fma_f16", kAccumulates);
  t.add_form("v_mac_f32", "v_mad_f32", kAccumulates);

  t.add_form("v_fma_mix_f32", "v_fma_f32", kMixesPrecision);
  t.add("v_fma_mixlo_f16", [](f32 a, f32 b, f32 c) { return f16{std::fma(a, b, c)}; }, kMixesPrecision);
  t.add_form("v_fma_mixhi_f16", "v_fma_mixlo_f16", kMixesPrecision | kWritesHighHalf);

  t.add("v_dot2_f32_f16", [](u32 a, u32 b, f32 c) { return dot_halves(a, b, c); });
  t.add("v_dot2_f32_bf16", [](u32 a, u32 b, f32 c) { return dot_bf16(a, b, c); });
  t.add_form("v_dot2c_f32_f16 v_dot2acc_f32_f16", "v_dot2_f32_f16", kAccumulates);
  t.add_form("v_dot2c_f32_bf16", "v_dot2_f32_bf16", kAccumulates);
}

void add_extremes(VectorTable& t) {
  t.add("v_min_f32 v_min_num_f32", "v_min_f16 v_min_num_f16", [](f32 a, f32 b) { return least(a, b); });
  t.add("v_max_f32 v_max_num_f32", "v_max_f16 v_max_num_f16", [](f32 a, f32 b) { return greatest(a, b); });
  t.add("v_min3_f32 v_min3_num_f32", "v_min3_f16 v_min3_num_f16",
        [](f32 a, f32 b, f32 c) { return least(least(a, b), c); });
  t.add("v_max3_f32 v_max3_num_f32", "v_max3_f16 v_max3_num_f16",
        [](f32 a, f32 b, f32 c) { return greatest(greatest(a, b), c); });
  t.add("v_med3_f32 v_med3_num_f32", "v_med3_f16 v_med3_num_f16",
        [](f32 a, f32 b, f32 c) { return median(a, b, c); });
  t.add("v_minmax_f32 v_minmax_num_f32", "v_minmax_f16 v_minmax_num_f16",
        [](f32 a, f32 b, f32 c) { return greatest(least(a, b), c); });
  t.add("v_maxmin_f32 v_maxmin_num_f32", "v_maxmin_f16 v_maxmin_num_f16",
        [](f32 a, f32 b, f32 c) { return least(greatest(a, b), c); });
  t.add("v_minimum_f32", "v_minimum_f16", [](f32 a, f32 b) { return minimum(a, b); });
  t.add("v_maximum_f32", "v_maximum_f16", [](f32 a, f32 b) { return maximum(a, b); });
  t.add("v_minimum3_f32", "v_minimum3_f16", [](f32 a, f32 b, f32 c) { return minimum(minimum(a, b), c); });
  t.add("v_maximum3_f32", "v_maximum3_f16", [](f32 a, f32 b, f32 c) { return maximum(maximum(a, b), c); });
  t.add("v_minimummaximum_f32", "v_minimummaximum_f16",
        [](f32 a, f32 b, f32 c) { return maximum(minimum(a, b), c); });
  t.add("v_maximumminimum_f32", "v_maximumminimum_f16",
        [](f32 a, f32 b, f32 c) { return minimum(maximum(a, b), c); });
}

void add_functions(VectorTable& t) {
  t.add("v_floor_f32", "v_floor_f16", [](f32 a) { return std::floor(a); });
  t.add("v_ceil_f32", "v_ceil_f16", [](f32 a) { return std::ceil(a); });
  t.add("v_trunc_f32", "v_trunc_f16", [](f32 a) { return std::trunc(a); });
  t.add("v_rndne_f32", "v_rndne_f16", [](f32 a) { return std::rint(a); });
  t.add("v_fract_f32", [](f32 a) { return fraction(a, 1 - 0x1p-24F); });
  t.add("v_fract_f16", [](f16 a) { return f16{fraction(a.value, 1 - 0x1p-11F)}; });
  t.add("v_frexp_mant_f32", "v_frexp_mant_f16", [](f32 a) { return mantissa_of(a); });
  t.add("v_frexp_exp_i32_f32", "v_frexp_exp_i16_f16", [](f32 a) { return exponent_of(a); });

  t.add("v_rcp_f32 v_rcp_iflag_f32", "v_rcp_f16", [](f32 a) { return flush(1 / flush(a)); });
  t.add("v_sqrt_f32", "v_sqrt_f16", [](f32 a) { return std::sqrt(flush(a)); });
  t.add("v_rsq_f32", "v_rsq_f16", [](f32 a) -> f32 { return 1 / std::sqrt(f64{flush(a)}); });
  t.add("v_exp_f32", "v_exp_f16", [](f32 a) { return flush(std::exp2(a)); });
  t.add("v_log_f32", "v_log_f16", [](f32 a) { return std::log2(flush(a)); });
  t.add("v_sin_f32", "v_sin_f16", [](f32 a) -> f32 { return std::sin(radians(a)); });
  t.add("v_cos_f32", "v_cos_f16", [](f32 a) -> f32 { return std::cos(radians(a)); });

  t.add("v_div_scale_f32", [](f32 a, f32 b, f32 c) { return Division32::scale(a, b, c); });
  t.add("v_div_fmas_f32", [](f32 a, f32 b, f32 c, bool vcc) { return Division32::last_step(a, b, c, vcc); });
  t.add("v_div_fixup_f32", "v_div_fixup_f16",
        [](f32 a, f32 b, f32 c) { return Division32::fix_up(a, b, c); });
}

void add_doubles(VectorTable& t) {
  t.add("v_add_f64", [](f64 a, f64 b) { return a + b; });
  t.add("v_mul_f64", [](f64 a, f64 b) { return a * b; });
  t.add("v_fma_f64", [](f64 a, f64 b, f64 c) { return std::fma(a, b, c); });
  t.add_form("v_fmac_f64", "v_fma_f64", kAccumulates);
  t.add("v_min_f64 v_min_num_f64", [](f64 a, f64 b) { return least(a, b); });
  t.add("v_max_f64 v_max_num_f64", [](f64 a, f64 b) { return greatest(a, b); });
  t.add("v_minimum_f64", [](f64 a, f64 b) { return minimum(a, b); });
  t.add("v_maximum_f64", [](f64 a, f64 b) { return maximum(a, b); });
  t.add("v_ldexp_f64", [](f64 a, i32 n) { return std::ldexp(a, n); });
  t.add("v_floor_f64", [](f64 a) { return std::floor(a); });
  t.add("v_ceil_f64", [](f64 a) { return std::ceil(a); });
  t.add("v_trunc_f64", [](f64 a) { return std::trunc(a); });
  t.add("v_rndne_f64", [](f64 a) { return std::rint(a); });
  t.add("v_fract_f64", [](f64 a) { return fraction(a, 1 - 0x1p-53); });
  t.add("v_frexp_mant_f64", [](f64 a) { return mantissa_of(a); });
  t.add("v_frexp_exp_i32_f64", [](f64 a) { return exponent_of(a); });
  t.add("v_rcp_f64", [](f64 a) { return 1 / a; });
  t.add("v_sqrt_f64", [](f64 a) { return std::sqrt(a); });
  t.add("v_rsq_f64", [](f64 a) { return 1 / std::sqrt(a); });
  t.add("v_div_scale_f64", [](f64 a, f64 b, f64 c) { return Division64::scale(a, b, c); });
  t.add("v_div_fmas_f64", [](f64 a, f64 b, f64 c, bool vcc) { return Division64::last_step(a, b, c, vcc); });
  t.add("v_div_fixup_f64", [](f64 a, f64 b, f64 c) { return Division64::fix_up(a, b, c); });
}

void add_packed(VectorTable& t) {
  t.add_packed("v_pk_add_f16", "v_add_f16");
  t.add_packed("v_pk_mul_f16", "v_mul_f16");
  t.add_packed("v_pk_fma_f16", "v_fma_f16");
  t.add_packed("v_pk_min_f16 v_pk_min_num_f16", "v_min_f16");
  t.add_packed("v_pk_max_f16 v_pk_max_num_f16", "v_max_f16");
  t.add_packed("v_pk_minimum_f16", "v_minimum_f16");
  t.add_packed("v_pk_maximum_f16", "v_maximum_f16");
  t.add_packed("v_pk_minimum3_f16", "v_minimum3_f16");
  t.add_packed("v_pk_maximum3_f16", "v_maximum3_f16");
  t.add_packed("v_pk_add_f32", "v_add_f32");
  t.add_packed("v_pk_mul_f32", "v_mul_f32");
  t.add_packed("v_pk_fma_f32", "v_fma_f32");
}

// RDNA 3.5 and 4 have these in the scalar unit too.
void add_scalar_twins(VectorTable& t) {
  for (const std::string_view type : {"_f32", "_f16"}) {
    for (const std::string_view name :
         {"add", "sub", "mul", "min", "max", "minimum", "maximum", "floor", "ceil", "trunc", "rndne"}) {
      t.add_scalar(concat({"s_", name, type}), concat({"v_", name, type}));
    }
    for (const std::string_view name : {"min", "max"}) {
      t.add_scalar(concat({"s_", name, "_num", type}), concat({"v_", name, type}));
    }
    for (const std::string_view name : {"exp", "log", "rcp", "rsq", "sqrt"}) {
      t.add_scalar(concat({"v_s_", name, type}), concat({"v_", name, type}));
    }
    t.add_scalar(concat({"s_fmac", type}), concat({"v_fma", type}), kAccumulates);
  }
  t.add_scalar("s_fmaak_f32 s_fmamk_f32", "v_fma_f32");
}

}  // namespace

void add_float_operations(VectorTable& table) {
  add_sums_and_products(table);
  add_extremes(table);
  add_functions(table);
  add_doubles(table);
  add_packed(table);
  add_scalar_twins(table);
}

}  // namespace sglk::sim
