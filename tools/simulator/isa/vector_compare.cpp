// Comparisons. One loop for each type serves every condition.
#include "tools/simulator/isa/vector_table.h"
#include "tools/simulator/support/words.h"

namespace sglk::sim {
namespace {

// A condition's position in these lists is its set of relations.
constexpr std::string_view kIntegerConditions = "f lt eq le gt ne ge t";
constexpr std::string_view kFloatConditions = "f lt eq le gt lg ge o u nge nlg ngt nle neq nlt tru";

template <class T>
VectorOperation comparison() {
  return [](T a, T b, Immediate condition) { return satisfies(a, b, condition.value); };
}

void add_with_exec_form(VectorTable& t, const std::string& suffix, const VectorOperation& operation) {
  t.add("v_cmp_" + suffix, operation);
  t.add("v_cmpx_" + suffix, operation, kWritesExec);
}

void add_conditions(VectorTable& t, std::string_view type, VectorOperation operation) {
  for (const std::string_view condition : words(type[0] == 'f' ? kFloatConditions : kIntegerConditions)) {
    const std::string suffix = concat({condition, "_", type});
    add_with_exec_form(t, suffix, operation);
    if (type == "f32" || type == "f16") t.add_scalar("s_cmp_" + suffix, "v_cmp_" + suffix);
    if (condition == "tru") add_with_exec_form(t, concat({"t_", type}), operation);  // since RDNA 3
    ++operation.immediate;
  }
}

// The classes, from bit 0: signalling NaN, quiet NaN, then -inf, -normal, -denormal, -0 and their mirrors.
template <class Bits, int kWidth, int kMantissaBits>
constexpr bool is_in_class(Bits bits, u32 classes) {
  constexpr Bits kSmallestNormal = Bits{1} << kMantissaBits;
  constexpr Bits kInfinity = low_bits<Bits>(kWidth - 1) - (kSmallestNormal - 1);
  const Bits magnitude = bits & low_bits<Bits>(kWidth - 1);
  const u32 rank = (magnitude != 0) + (magnitude >= kSmallestNormal) + (magnitude == kInfinity);
  const u32 number = magnitude == bits ? 6 + rank : 5 - rank;
  const u32 nan = magnitude >= kInfinity + kSmallestNormal / 2;
  return classes >> (magnitude > kInfinity ? nan : number) & 1;
}

}  // namespace

void add_comparisons(VectorTable& t) {
  add_conditions(t, "u16", comparison<u32>().narrowed());
  add_conditions(t, "i16", comparison<i32>().narrowed());
  add_conditions(t, "f16", comparison<f32>().narrowed());
  add_conditions(t, "u32", comparison<u32>());
  add_conditions(t, "i32", comparison<i32>());
  add_conditions(t, "f32", comparison<f32>());
  add_conditions(t, "u64", comparison<u64>());
  add_conditions(t, "i64", comparison<i64>());
  add_conditions(t, "f64", comparison<f64>());
  add_with_exec_form(t, "class_f16",
                     [](HalfBits a, u16 set) { return is_in_class<u32, 16, 10>(a.bits, set); });
  add_with_exec_form(t, "class_f32",
                     [](f32 a, u32 set) { return is_in_class<u32, 32, 23>(bits_of(a), set); });
  add_with_exec_form(t, "class_f64",
                     [](f64 a, u32 set) { return is_in_class<u64, 64, 52>(bits_of(a), set); });
}

}  // namespace sglk::sim
