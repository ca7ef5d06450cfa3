// Instructions that move values between lanes or registers.
#include <algorithm>

#include "tools/simulator/isa/lane_maps.h"
#include "tools/simulator/isa/opcode_table.h"
#include "tools/simulator/machine/wave.h"

namespace sglk::sim {
namespace {

using Row = std::array<u32, kMaxLanes>;

u32 read_lane(const Wave& wave, const Operand& operand, u32 lane) {
  return operand.kind == Operand::kVector ? wave.row(operand.index)[lane] : wave.read32(operand);
}

// A copy, since the destination may be the same register. Lanes outside `readable` give zero.
Row snapshot(const Wave& wave, const Operand& operand, u64 readable) {
  Row values{};
  const u32* row = wave.row(operand.index);
  if (readable == wave.all_lanes) {
    std::copy_n(row, wave.lanes, values.begin());
  } else {
    for_each_lane(readable, [&](int lane) { values[lane] = row[lane]; });
  }
  return values;
}

template <class Value>
void write_active(Wave& wave, const Operand& target, Value value) {
  u32* row = wave.row(target.index);
  for_each_lane(wave.exec(), [&](int lane) { row[lane] = value(lane); });
}

void read_first_lane(Wave& wave, const Instruction& instruction) {
  const u32 lane = wave.exec() == 0 ? 0 : std::countr_zero(wave.exec());
  wave.scalars[instruction.result.index] = read_lane(wave, instruction.sources[0], lane);
}

void read_chosen_lane(Wave& wave, const Instruction& instruction) {
  const u32 lane = wave.read32(instruction.sources[1]) % wave.lanes;
  wave.scalars[instruction.result.index] = read_lane(wave, instruction.sources[0], lane);
}

void write_chosen_lane(Wave& wave, const Instruction& instruction) {
  const u32 lane = wave.read32(instruction.sources[1]) % wave.lanes;
  wave.row(instruction.result.index)[lane] = wave.read32(instruction.sources[0]);
}

// Lanes are addressed in bytes, and addresses wrap around the wave.
u32 addressed_lane(const Wave& wave, const Instruction& instruction, int lane) {
  return (wave.row(instruction.sources[0].index)[lane] + instruction.immediate) / 4 & (wave.lanes - 1);
}

void pull(Wave& wave, const Instruction& instruction) {
  const Row values = snapshot(wave, instruction.sources[1], wave.exec());
  write_active(wave, instruction.result,
               [&](int lane) { return values[addressed_lane(wave, instruction, lane)]; });
}

void push(Wave& wave, const Instruction& instruction) {
  Row values{};
  const u32* sent = wave.row(instruction.sources[1].index);
  for_each_lane(wave.exec(), [&](int lane) { values[addressed_lane(wave, instruction, lane)] = sent[lane]; });
  write_active(wave, instruction.result, [&](int lane) { return values[lane]; });
}

void swizzle(Wave& wave, const Instruction& instruction) {
  const Row values = snapshot(wave, instruction.sources[0], wave.exec());
  const auto& source = instruction.lane_map->source;
  write_active(wave, instruction.result, [&](int lane) { return values[source[lane]]; });
}

// Each lane picks a position in its own row of 16, or in the neighbouring row.
template <u32 kRowFlip>
void permute_rows(Wave& wave, const Instruction& instruction) {
  const u64 readable = instruction.immediate & 1 ? wave.all_lanes : wave.exec();
  const bool missing_is_zero = instruction.immediate & 2;
  const u64 picks = join(wave.read32(instruction.sources[1]), wave.read32(instruction.sources[2]));
  const Row values = snapshot(wave, instruction.sources[0], readable);
  const u32* old = wave.row(instruction.result.index);
  write_active(wave, instruction.result, [&](int lane) {
    const u32 source = ((lane & ~15) ^ kRowFlip) | (picks >> lane % 16 * 4 & 15);
    return (readable >> source & 1) || missing_is_zero ? values[source] : old[lane];
  });
}

// Swaps the odd groups of lanes of the first register with the even groups of the second.
template <u32 kGroup>
void swap_groups(Wave& wave, const Instruction& instruction) {
  const Row first = snapshot(wave, instruction.result, wave.all_lanes);
  const Row second = snapshot(wave, instruction.sources[0], wave.all_lanes);
  write_active(wave, instruction.result,
               [&](int lane) { return lane & kGroup ? second[lane - kGroup] : first[lane]; });
  write_active(wave, instruction.sources[0],
               [&](int lane) { return lane & kGroup ? second[lane] : first[lane + kGroup]; });
}

void swap_registers(Wave& wave, const Instruction& instruction) {
  u32* first = wave.row(instruction.result.index);
  u32* second = wave.row(instruction.sources[0].index);
  for_each_lane(wave.exec(), [&](int lane) { std::swap(first[lane], second[lane]); });
}

void swap_halves(Wave& wave, const Instruction& instruction) {
  u32* first = wave.row(instruction.result.index);
  u32* second = wave.row(instruction.sources[0].index);
  const u32 first_shift = instruction.result.adjustment.shift;
  const u32 second_shift = instruction.sources[0].adjustment.shift;
  for_each_lane(wave.exec(), [&](int lane) {
    const u32 difference = (first[lane] >> first_shift ^ second[lane] >> second_shift) & 0xffff;
    first[lane] ^= difference << first_shift;
    second[lane] ^= difference << second_shift;
  });
}

Operand take_half(Statement& statement) {
  WrittenOperand written = statement.take_written(Type::kU16);
  written.operand.adjustment.shift = written.high_half ? 16 : 0;
  return written.operand;
}

// Bit 0 of op_sel picks the low result from the first pair, and bit 1 the high result from the second.
void move_pair(Wave& wave, const Instruction& instruction) {
  u32* low = wave.row(instruction.result.index);
  u32* high = wave.row(instruction.result.index + 1);
  for_each_lane(wave.exec(), [&](int lane) {
    const u32 first = read_lane(wave, instruction.sources[0], lane);
    high[lane] = read_lane(wave, instruction.sources[1], lane);
    low[lane] = first;
  });
}

Instruction& decode_operands(Statement& statement, Execute execute, int sources) {
  Instruction& instruction = statement.emit(execute);
  instruction.result = statement.take_source();
  for (int i = 0; i < sources; ++i) instruction.sources[i] = statement.take_source();
  return instruction;
}

void decode_move_pair(Statement& statement) {
  Instruction& instruction = decode_operands(statement, move_pair, 2);
  const u32 upper = statement.take_mask("op_sel");
  statement.take_mask("op_sel_hi");
  for (const int i : {0, 1}) {
    instruction.sources[i].index += upper >> i & 1;
    instruction.sources[i].constant >>= 32 * (upper >> i & 1);
  }
}

void decode_swizzle(Statement& statement) {
  statement.take_modifier("offset");  // printed in many notations, so it is read from the encoding
  Instruction& instruction = decode_operands(statement, swizzle, 1);
  instruction.lane_map = swizzle_map(statement.first_word());
  if (!instruction.lane_map) statement.reject({"swizzle mode"});
}

void add(OpcodeTable& table, std::string_view name, Execute execute, int sources) {
  table.add(name, [=](Statement& statement) {
    decode_operands(statement, execute, sources).immediate =
        statement.mnemonic().starts_with("ds_") ? statement.take_number("offset") : 0;
  });
}

void add_row_permutation(OpcodeTable& table, std::string_view name, Execute execute) {
  table.add(name, [=](Statement& statement) {
    decode_operands(statement, execute, 3).immediate = statement.take_mask("op_sel");
  });
}

}  // namespace

void add_cross_lane_opcodes(OpcodeTable& table) {
  add(table, "v_readfirstlane_b32", read_first_lane, 1);
  add(table, "v_readlane_b32", read_chosen_lane, 2);
  add(table, "v_writelane_b32", write_chosen_lane, 2);
  add(table, "ds_bpermute_b32", pull, 2);
  add(table, "ds_permute_b32", push, 2);
  add(table, "v_permlane16_swap_b32", swap_groups<16>, 1);
  add(table, "v_permlane32_swap_b32", swap_groups<32>, 1);
  add(table, "v_swap_b32", swap_registers, 1);
  add_row_permutation(table, "v_permlane16_b32", permute_rows<0>);
  add_row_permutation(table, "v_permlanex16_b32", permute_rows<16>);
  table.add("ds_swizzle_b32", decode_swizzle);
  table.add("v_pk_mov_b32", decode_move_pair);
  table.add("v_permlane64_b32", [](Statement& statement) { statement.ignore_rest(); });  // idle in wave32
  table.add("v_swap_b16", [](Statement& statement) {
    Instruction& instruction = statement.emit(swap_halves);
    instruction.result = take_half(statement);
    instruction.sources[0] = take_half(statement);
  });
}

}  // namespace sglk::sim
