#include "tools/simulator/isa/vector_table.h"

#include <algorithm>

#include "tools/simulator/isa/lane_maps.h"
#include "tools/simulator/support/words.h"

namespace sglk::sim {
namespace {

struct Field {
  u32 shift;
  u32 bits;
};

Type narrowed(Type type) {
  if (type == Type::kU32) return Type::kU16;
  if (type == Type::kI32) return Type::kI16;
  return type == Type::kF32 ? Type::kF16 : type;
}

int operand_count(const Signature& signature) {
  return std::ranges::count_if(signature.sources,
                               [](Type type) { return type != Type::kNone && type <= Type::kFlag; });
}

Operand fixed_register(u16 index, Type type) {
  Operand operand;
  operand.kind = Operand::kScalar;
  operand.type = type;
  operand.index = index;
  return operand;
}

Field take_sdwa_field(Statement& statement, std::string_view modifier) {
  const std::string_view name = statement.take_modifier(modifier).value_or("DWORD");
  const u32 bits = name.starts_with("BYTE_") ? 8 : name.starts_with("WORD_") ? 16 : 32;
  return {bits == 32 ? 0 : bits * (name.back() - '0'), bits};
}

Field half_or_whole(Type type, bool high) {
  return {high ? 16U : 0U, std::min(bits_in(type), 32U)};
}

Operand adjusted(const WrittenOperand& written, Field field) {
  Operand operand = written.operand;
  const u32 width = std::min(bits_in(operand.type), 32U);
  const u32 bits = std::min(field.bits, width);
  const u32 sign = 1U << (width - 1);
  Adjustment& adjustment = operand.adjustment;
  adjustment.shift = field.shift;
  adjustment.keep = low_bits(bits) & ~(written.absolute ? sign : 0);
  if (bits < 32 && (written.sign_extended || (operand.type == Type::kI16 && bits == 16))) {
    adjustment.flip = adjustment.bias = 1U << (bits - 1);
    if (operand.type != Type::kI16) adjustment.width = low_bits(width);
  }
  if (written.negated) adjustment.flip ^= sign;
  operand.is_adjusted = adjustment != Adjustment{};
  return operand;
}

void place(Instruction& instruction, Field field, bool preserve_rest) {
  Placement& placement = instruction.placement;
  placement.field = low_bits(std::min(field.bits, bits_in(instruction.result.type)));
  placement.shift = field.shift;
  placement.preserved = preserve_rest ? ~(low_bits(field.bits) << field.shift) : 0;
  placement.is_plain = placement.field == ~0U && placement.scale == 1 && !placement.clamp;
}

// Starts an instruction with the modifiers that act on its result as a number.
Instruction begin(Statement& statement, const VectorOperation& operation) {
  Instruction instruction;
  instruction.execute = vector_executor(statement.architecture().wave_size());
  instruction.compute = operation.compute;
  instruction.immediate = operation.immediate;
  instruction.source_count = operand_count(operation.signature);
  const Type type = operation.signature.result;
  if (type == Type::kF32 || type == Type::kF16 || type == Type::kF64) {
    instruction.placement.clamp = statement.take_flag("clamp");
    instruction.placement.scale = f32(statement.take_number("mul", 1)) / f32(statement.take_number("div", 1));
  } else if (operation.saturating != nullptr && statement.take_flag("clamp")) {
    instruction.compute = operation.saturating;
  }
  return instruction;
}

void take_placement(Statement& statement, Instruction& instruction, bool high_half, u32 form) {
  if (statement.is_sdwa()) {
    const std::string_view rest = statement.take_modifier("dst_unused").value_or("UNUSED_PAD");
    if (rest == "UNUSED_SEXT") statement.reject({"modifier dst_unused:", rest});
    place(instruction, take_sdwa_field(statement, "dst_sel"), rest == "UNUSED_PRESERVE");
    return;
  }
  // CDNA's older 16-bit instructions, those with one or two sources, clear the upper half.
  const bool is_older = instruction.source_count < 3 || (form & kAccumulates);
  const bool clears = statement.architecture().is_cdna() && is_older && !(form & kKeepsOtherHalf);
  place(instruction, half_or_whole(instruction.result.type, high_half), !clears);
}

void decode_vector(Statement& statement, const VectorOperation& operation, u32 form) {
  const Signature& signature = operation.signature;
  Instruction instruction = begin(statement, operation);
  const int count = instruction.source_count;
  const u32 high_halves = statement.take_mask("op_sel");
  const u32 f16_sources = form & kMixesPrecision ? statement.take_mask("op_sel_hi") : 0;
  if (form & kTakesTruthTable) instruction.immediate = statement.take_number("bitop3");

  WrittenOperand result;
  if (signature.result != Type::kNone) {
    result = statement.take_written(signature.result);
    result.high_half |= (high_halves >> count & 1) || (form & kWritesHighHalf);
    instruction.result = result.operand;
    take_placement(statement, instruction, result.high_half, form);
  }
  if (signature.sets_flag) {
    instruction.writes_exec = form & kWritesExec;
    const bool only_exec = instruction.writes_exec && !statement.architecture().is_cdna();
    instruction.flag_result = only_exec ? fixed_register(kExec, Type::kFlag) : statement.take_scalar_result();
  }

  for (int i = 0; i < count; ++i) {
    const Type type = f16_sources >> i & 1 ? Type::kF16 : signature.sources[i];
    if (type == Type::kFlag) {
      const bool is_written = statement.operands_left() != 0;
      instruction.sources[i] = is_written ? statement.take_source(type) : fixed_register(kVcc, type);
      continue;
    }
    WrittenOperand source = (form & kAccumulates) && i == count - 1 ? result : statement.take_written(type);
    source.operand.type = type;
    const bool selects_half = source.high_half || (high_halves >> i & 1);
    if (selects_half && bits_in(type) != 16 && !(form & kMixesPrecision))
      statement.reject({"half of a whole operand"});
    Field field = half_or_whole(type, bits_in(type) == 16 && selects_half);
    if (type == Type::kU8) field.shift = 8 * statement.take_number("byte_sel");
    if (statement.is_sdwa()) field = take_sdwa_field(statement, concat({"src", i, "_sel"}));
    instruction.sources[i] = adjusted(source, field);
  }
  instruction.lane_map = take_dpp(statement);
  statement.emit(nullptr) = std::move(instruction);
}

// Becomes two instructions, one for each half of the result. A half is 16 bits, or one register of a pair.
void decode_packed(Statement& statement, const VectorOperation& operation) {
  const Signature& signature = operation.signature;
  const bool of_pairs = bits_in(signature.result) == 32;
  const std::array selected{statement.take_mask("op_sel"), statement.take_mask("op_sel_hi", ~0U)};
  const std::array negated{statement.take_mask("neg_lo"), statement.take_mask("neg_hi")};

  Instruction whole = begin(statement, operation);
  whole.result = statement.take_source(signature.result);
  for (int i = 0; i < whole.source_count; ++i) whole.sources[i] = statement.take_source(signature.sources[i]);

  for (const int half : {0, 1}) {
    Instruction& part = statement.emit(nullptr) = whole;
    if (half == 0) part.execute = vector_pair_executor(statement.architecture().wave_size());
    if (of_pairs) part.result.index += half;
    place(part, half_or_whole(signature.result, half == 1 && !of_pairs), true);
    for (int i = 0; i < whole.source_count; ++i) {
      WrittenOperand source{.operand = whole.sources[i], .negated = (negated[half] >> i & 1) != 0};
      const bool high = selected[half] >> i & 1;
      if (high && of_pairs) {
        ++source.operand.index;
        source.operand.constant >>= 32;
      }
      part.sources[i] = adjusted(source, half_or_whole(signature.sources[i], high && !of_pairs));
    }
  }
}

void decode_scalar(Statement& statement, const VectorOperation& operation, u32 form) {
  const Signature& signature = operation.signature;
  Instruction instruction = begin(statement, operation);
  instruction.execute = execute_on_scalars;
  if (signature.result != Type::kNone) instruction.result = statement.take_scalar_result(signature.result);
  if (signature.sets_flag) instruction.flag_result = fixed_register(kScc, Type::kFlag);
  for (int i = 0; i < instruction.source_count; ++i) {
    const Type type = signature.sources[i];
    const bool is_result = (form & kAccumulates) && i == instruction.source_count - 1;
    const WrittenOperand source =
        is_result ? WrittenOperand{instruction.result} : statement.take_written(type);
    instruction.sources[i] = adjusted(source, half_or_whole(type, false));
  }
  statement.emit(nullptr) = std::move(instruction);
}

}  // namespace

VectorOperation VectorOperation::narrowed() const {
  VectorOperation twin = *this;
  twin.signature.result = sim::narrowed(signature.result);
  for (Type& type : twin.signature.sources) type = sim::narrowed(type);
  return twin;
}

VectorOperation or_saturating(VectorOperation wrapping, const VectorOperation& saturating) {
  wrapping.saturating = saturating.compute;
  return wrapping;
}

void VectorTable::add(std::string_view names, const VectorOperation& operation, u32 form) {
  operations_.emplace(words(names).front(), operation);
  opcodes_.add(names, [=](Statement& statement) { decode_vector(statement, operation, form); });
}

void VectorTable::add(std::string_view names, std::string_view narrow_names,
                      const VectorOperation& operation) {
  add(names, operation);
  add(narrow_names, operation.narrowed());
}

void VectorTable::add_form(std::string_view names, std::string_view like, u32 form) {
  add(names, find(like), form);
}

void VectorTable::add_packed(std::string_view names, std::string_view each_half) {
  opcodes_.add(names,
               [operation = find(each_half)](Statement& statement) { decode_packed(statement, operation); });
}

void VectorTable::add_scalar(std::string_view names, std::string_view like, u32 form) {
  opcodes_.add(names, [form, operation = find(like)](Statement& statement) {
    decode_scalar(statement, operation, form);
  });
}

const VectorOperation& VectorTable::find(std::string_view name) const {
  const auto found = operations_.find(name);
  if (found == operations_.end())
    fail(Status::kUnknown, {name, " is not the first name of an earlier entry"});
  return found->second;
}

void add_vector_opcodes(OpcodeTable& table) {
  VectorTable vectors(table);
  add_integer_operations(vectors);
  add_float_operations(vectors);
  add_conversions(vectors);
  add_comparisons(vectors);
}

}  // namespace sglk::sim
