// Scalar integer arithmetic. A bool parameter is SCC, and so is a bool or Flagged result.
#include "tools/simulator/isa/arithmetic.h"
#include "tools/simulator/isa/opcode_table.h"
#include "tools/simulator/isa/small_floats.h"
#include "tools/simulator/machine/wave.h"
#include "tools/simulator/support/words.h"

namespace sglk::sim {
namespace {

template <class T>
T read(const Wave& wave, const Instruction& instruction, size_t position) {
  const Operand& operand = instruction.sources[position];
  if constexpr (std::is_same_v<T, bool>) {
    return wave.scalars[kScc] != 0;
  } else if constexpr (std::is_same_v<T, Immediate>) {
    return {static_cast<u32>(instruction.immediate)};
  } else {
    return static_cast<T>(sizeof(T) == 8 ? wave.read64(operand) : wave.read32(operand));
  }
}

template <class T>
void write(Wave& wave, u32 index, T value) {
  if constexpr (std::is_same_v<T, bool>) {
    wave.scalars[kScc] = value;
  } else if constexpr (std::is_class_v<T>) {
    write(wave, index, value.value);
    write(wave, index, value.flag);
  } else if constexpr (sizeof(T) == 8) {
    wave.set_pair(index, value);
  } else {
    wave.scalars[index] = value;
  }
}

template <class Lambda, class Call = decltype(&Lambda::operator())>
struct Step;

template <class Lambda, class Result, class... Sources>
struct Step<Lambda, Result (Lambda::*)(Sources...) const> {
  static constexpr const Signature& kSignature = kSignatureOf<Result, Sources...>;

  [[gnu::flatten]] static void run(Wave& wave, const Instruction& instruction) {
    [&]<size_t... kPosition>(std::index_sequence<kPosition...>) {
      write(wave, instruction.result.index, Lambda{}(read<Sources>(wave, instruction, kPosition)...));
    }(std::index_sequence_for<Sources...>{});
  }
};

struct ScalarOperation {
  template <class Lambda>
  ScalarOperation(Lambda) : execute(Step<Lambda>::run), signature(Step<Lambda>::kSignature) {}
  ScalarOperation(Execute execute, const Signature& signature) : execute(execute), signature(signature) {}

  Execute execute;
  Signature signature;
};

// With one operand fewer in the text than it needs, an operation's destination is its first source too.
Instruction& decode_scalar(Statement& statement, const ScalarOperation& operation) {
  const Signature& signature = operation.signature;
  Instruction& instruction = statement.emit(operation.execute);
  const size_t count =
      std::ranges::count_if(signature.sources, [](Type t) { return t != Type::kNone && t < Type::kFlag; });
  if (signature.result != Type::kNone) instruction.result = statement.take_scalar_result();
  size_t next = 0;
  if (statement.operands_left() < count) instruction.sources[next++] = instruction.result;
  for (; next < count; ++next) instruction.sources[next] = statement.take_source(signature.sources[next]);
  return instruction;
}

void add(OpcodeTable& table, std::string_view names, const ScalarOperation& operation, u32 immediate = 0) {
  table.add(names, [=](Statement& statement) { decode_scalar(statement, operation).immediate = immediate; });
}

template <class T>
Flagged<T> nonzero(T value) {
  return {value, value != 0};
}

Flagged<i32> with_overflow(i64 exact) {
  return {static_cast<i32>(exact), exact != static_cast<i32>(exact)};
}

Flagged<u32> with_carry(u64 exact) {
  return {static_cast<u32>(exact), exact >> 32 != 0};
}

// Bits 3 to 0 of `table` give the result for a and b being 11, 10, 01 and 00.
template <class T>
T combine(T a, T b, u32 table) {
  const auto row = [table](int bit) { return -T{table >> bit & 1}; };
  return (a & b & row(3)) | (a & ~b & row(2)) | (~a & b & row(1)) | (~a & ~b & row(0));
}

template <class T, bool kReturnsOld>
void change_exec(Wave& wave, const Instruction& instruction) {
  const T before = wave.pair(kExec);
  const T after = combine(read<T>(wave, instruction, 0), before, instruction.immediate);
  write(wave, instruction.result.index, kReturnsOld ? before : after);
  write(wave, kExec, nonzero(after));
}

struct Logic {
  std::string_view names;
  u32 table;
};

constexpr auto kLogic = std::to_array<Logic>({{"and", 0b1000},
                                              {"or", 0b1110},
                                              {"xor", 0b0110},
                                              {"nand", 0b0111},
                                              {"nor", 0b0001},
                                              {"xnor", 0b1001},
                                              {"andn2 and_not1", 0b0100},
                                              {"orn2 or_not1", 0b1101},
                                              {"andn1 and_not0", 0b0010},
                                              {"orn1 or_not0", 0b1011}});

// What exists for both 32 and 64 bits. `names` has a # wherever the width goes.
template <class T>
void add_bitwise(OpcodeTable& t) {
  using Signed = std::make_signed_t<T>;
  static constexpr u32 kBits = 8 * sizeof(T);
  const auto sized = [](std::string_view names) {
    std::string spelled;
    for (const std::string_view piece : words(names, '#')) spelled += concat({piece, kBits});
    return spelled;
  };
  for (const Logic& logic : kLogic) {
    for (const std::string_view name : words(logic.names)) {
      add(
          t, concat({"s_", name, "_b", kBits}),
          [](T a, T b, Immediate table) { return nonzero(combine(a, b, table.value)); }, logic.table);
      add(t, concat({"s_", name, "_saveexec_b", kBits}), {change_exec<T, true>, kSignatureOf<T, T>},
          logic.table);
      add(t, concat({"s_", name, "_wrexec_b", kBits}), {change_exec<T, false>, kSignatureOf<T, T>},
          logic.table);
    }
  }
  add(t, sized("s_mov_b#"), [](T a) { return a; });
  add(t, sized("s_cmov_b#"), [](T old, T a, bool scc) { return scc ? a : old; });
  add(t, sized("s_cselect_b#"), [](T a, T b, bool scc) { return scc ? a : b; });
  add(t, sized("s_not_b#"), [](T a) { return nonzero(~a); });
  add(t, sized("s_lshl_b#"), [](T a, u32 n) { return nonzero(a << n % kBits); });
  add(t, sized("s_lshr_b#"), [](T a, u32 n) { return nonzero(a >> n % kBits); });
  add(t, sized("s_ashr_i#"), [](Signed a, u32 n) { return nonzero(a >> n % kBits); });
  add(t, sized("s_bfm_b#"),
      [](u32 width, u32 offset) { return low_bits<T>(width % kBits) << offset % kBits; });
  add(t, sized("s_bfe_u#"), [](T a, u32 n) { return nonzero(bit_field(a, n % kBits, n >> 16 & 127)); });
  add(t, sized("s_bfe_i#"), [](Signed a, u32 n) { return nonzero(bit_field(a, n % kBits, n >> 16 & 127)); });
  add(t, sized("s_bcnt0_i32_b#"), [](T a) { return nonzero(std::popcount(~a)); });
  add(t, sized("s_bcnt1_i32_b#"), [](T a) { return nonzero(std::popcount(a)); });
  add(t, sized("s_ff0_i32_b#"), [](T a) { return trailing_zeros(~a); });
  add(t, sized("s_ff1_i32_b# s_ctz_i32_b#"), [](T a) { return trailing_zeros(a); });
  add(t, sized("s_flbit_i32_b# s_clz_i32_u#"), [](T a) { return leading_zeros(a); });
  add(t, sized("s_bitset0_b#"), [](T old, u32 n) { return old & ~(T{1} << n % kBits); });
  add(t, sized("s_bitset1_b#"), [](T old, u32 n) { return old | T{1} << n % kBits; });
  add(t, sized("s_bitcmp0_b#"), [](T a, u32 n) { return (a >> n % kBits & 1) == 0; });
  add(t, sized("s_bitcmp1_b#"), [](T a, u32 n) { return (a >> n % kBits & 1) == 1; });
}

void add_arithmetic(OpcodeTable& t) {
  add(t, "s_add_u32 s_add_co_u32", [](u32 a, u32 b) { return add_with_carry(a, b, false); });
  add(t, "s_sub_u32 s_sub_co_u32", [](u32 a, u32 b) { return subtract_with_borrow(a, b, false); });
  add(t, "s_addc_u32 s_add_co_ci_u32", [](u32 a, u32 b, bool scc) { return add_with_carry(a, b, scc); });
  add(t, "s_subb_u32 s_sub_co_ci_u32",
      [](u32 a, u32 b, bool scc) { return subtract_with_borrow(a, b, scc); });
  add(t, "s_add_i32 s_add_co_i32", [](i32 a, i32 b) { return with_overflow(i64{a} + b); });
  add(t, "s_sub_i32 s_sub_co_i32", [](i32 a, i32 b) { return with_overflow(i64{a} - b); });
  add(t, "s_add_nc_u64", [](u64 a, u64 b) { return a + b; });
  add(t, "s_sub_nc_u64", [](u64 a, u64 b) { return a - b; });
  add(t, "s_lshl1_add_u32", [](u32 a, u32 b) { return with_carry((u64{a} << 1) + b); });
  add(t, "s_lshl2_add_u32", [](u32 a, u32 b) { return with_carry((u64{a} << 2) + b); });
  add(t, "s_lshl3_add_u32", [](u32 a, u32 b) { return with_carry((u64{a} << 3) + b); });
  add(t, "s_lshl4_add_u32", [](u32 a, u32 b) { return with_carry((u64{a} << 4) + b); });
  add(t, "s_mul_i32", [](u32 a, u32 b) { return a * b; });
  add(t, "s_mul_u64", [](u64 a, u64 b) { return a * b; });
  add(t, "s_mul_hi_u32", [](u32 a, u32 b) -> u32 { return u64{a} * b >> 32; });
  add(t, "s_mul_hi_i32", [](i32 a, i32 b) -> i32 { return i64{a} * b >> 32; });
  add(t, "s_min_u32", [](u32 a, u32 b) { return Flagged<u32>{least(a, b), a < b}; });
  add(t, "s_min_i32", [](i32 a, i32 b) { return Flagged<i32>{least(a, b), a < b}; });
  add(t, "s_max_u32", [](u32 a, u32 b) { return Flagged<u32>{greatest(a, b), a >= b}; });
  add(t, "s_max_i32", [](i32 a, i32 b) { return Flagged<i32>{greatest(a, b), a >= b}; });
  add(t, "s_abs_i32", [](i32 a) { return nonzero<u32>(std::abs(i64{a})); });
  add(t, "s_absdiff_i32", [](u32 a, u32 b) { return nonzero<u32>(std::abs(i64{i32(a - b)})); });

  add(t, "s_movk_i32 s_sext_i32_i16", [](i16 a) -> i32 { return a; });
  add(t, "s_cmovk_i32", [](i32 old, i16 a, bool scc) -> i32 { return scc ? a : old; });
  add(t, "s_addk_i32 s_addk_co_i32", [](i32 old, i16 a) { return with_overflow(i64{old} + a); });
  add(t, "s_mulk_i32", [](u32 old, i16 a) { return old * a; });
}

void add_rearrangements(OpcodeTable& t) {
  add(t, "s_sext_i32_i8", [](u32 a) { return bit_field<i32>(a, 0, 8); });
  add(t, "s_brev_b32", [](u32 a) { return reverse_bits(a); });
  add(t, "s_brev_b64", [](u64 a) { return join(reverse_bits(a >> 32), reverse_bits(a)); });
  add(t, "s_flbit_i32 s_cls_i32", [](i32 a) { return leading_sign_bits(a); });
  add(t, "s_flbit_i32_i64 s_cls_i32_i64", [](i64 a) { return leading_sign_bits(a); });
  add(t, "s_pack_ll_b32_b16", [](u32 a, u32 b) { return (a & 0xffff) | b << 16; });
  add(t, "s_pack_lh_b32_b16", [](u32 a, u32 b) { return (a & 0xffff) | (b & 0xffff0000); });
  add(t, "s_pack_hl_b32_b16", [](u32 a, u32 b) { return a >> 16 | b << 16; });
  add(t, "s_pack_hh_b32_b16", [](u32 a, u32 b) { return a >> 16 | (b & 0xffff0000); });
  add(t, "s_cvt_hi_f32_f16", [](u32 a) { return bits_of(decode<kHalf>(a >> 16)); });
}

template <class T, class Second = T>
void add_comparisons(OpcodeTable& t, std::string_view prefix, std::string_view type) {
  const auto compare = [](T a, Second b, Immediate set) { return satisfies<T>(a, b, set.value); };
  u32 relations = kLess;
  for (const std::string_view condition : words("lt eq le gt lg ge")) {
    add(t, concat({prefix, condition, type}), compare, relations++);
  }
}

}  // namespace

void add_scalar_opcodes(OpcodeTable& table) {
  add_bitwise<u32>(table);
  add_bitwise<u64>(table);
  add_arithmetic(table);
  add_rearrangements(table);
  add_comparisons<u32>(table, "s_cmp_", "_u32");
  add_comparisons<i32>(table, "s_cmp_", "_i32");
  add_comparisons<u64>(table, "s_cmp_", "_u64");
  add_comparisons<u32, u16>(table, "s_cmpk_", "_u32");
  add_comparisons<i32, i16>(table, "s_cmpk_", "_i32");
}

}  // namespace sglk::sim
