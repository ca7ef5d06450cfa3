// Moves whose register number has M0 added to it: how compilers index an array that they keep in registers.
#include "tools/simulator/isa/opcode_table.h"
#include "tools/simulator/machine/wave.h"

namespace sglk::sim {
namespace {

enum Indexed : i64 { kSource = 1, kResult = 2 };

// Hardware substitutes register 0 for one out of range, and compilers rely on that for reads that they
// speculate. A write out of range is the kernel's mistake.
u32 register_number(const Wave& wave, const Instruction& instruction, Indexed which, u32 limit) {
  const Operand& operand = which == kSource ? instruction.sources[0] : instruction.result;
  if (!(instruction.immediate & which)) return operand.index;
  const u64 number = u64{operand.index} + wave.scalars[kM0];
  if (number + operand.registers <= limit) return number;
  if (which == kResult) fail(Status::kLaunchFailure, {"register index ", number, " is out of range"});
  return 0;
}

void move_vector(Wave& wave, const Instruction& instruction) {
  if (wave.exec() == 0) return;
  const Operand& source = instruction.sources[0];
  u32* to = wave.row(register_number(wave, instruction, kResult, wave.vector_registers));
  if (source.kind != Operand::kVector) {
    return for_each_lane(wave.exec(), [&](int lane) { to[lane] = wave.read32(source); });
  }
  const u32* from = wave.row(register_number(wave, instruction, kSource, wave.vector_registers));
  for_each_lane(wave.exec(), [&](int lane) { to[lane] = from[lane]; });
}

void move_scalar(Wave& wave, const Instruction& instruction) {
  Operand source = instruction.sources[0];
  source.index = register_number(wave, instruction, kSource, kVcc);
  const u64 value = wave.read64(source);
  std::memcpy(&wave.scalars[register_number(wave, instruction, kResult, kVcc)], &value,
              sizeof(u32) * instruction.result.registers);
}

void add(OpcodeTable& table, std::string_view names, Execute execute, i64 indexed) {
  table.add(names, [=](Statement& statement) {
    Instruction& instruction = statement.emit(execute);
    instruction.immediate = indexed;
    instruction.result = statement.take_source();
    instruction.sources[0] =
        statement.take_source(instruction.result.registers == 2 ? Type::kU64 : Type::kU32);
  });
}

// CDNA has a mode instead of these moves. Compilers turn it on around plain moves in straight-line code, so
// it is settled while decoding.
void decode_indexing_on(Statement& statement) {
  Instruction& set_index = statement.emit([](Wave& wave, const Instruction& instruction) {
    wave.scalars[kM0] = wave.read32(instruction.sources[0]) & 0xff;
  });
  set_index.sources[0] = statement.take_source();
  const std::string_view mode = statement.take_text();
  if (mode != "gpr_idx(SRC0)" && mode != "gpr_idx(DST)") statement.reject({"mode ", mode});
  statement.function().indexed_move = mode == "gpr_idx(DST)" ? "v_movreld_b32" : "v_movrels_b32";
}

}  // namespace

void add_indexed_move_opcodes(OpcodeTable& table) {
  add(table, "v_movrels_b32", move_vector, kSource);
  add(table, "v_movreld_b32", move_vector, kResult);
  add(table, "v_movrelsd_b32", move_vector, kSource | kResult);
  add(table, "s_movrels_b32 s_movrels_b64", move_scalar, kSource);
  add(table, "s_movreld_b32 s_movreld_b64", move_scalar, kResult);
  table.add("s_set_gpr_idx_on", decode_indexing_on);
  table.add("s_set_gpr_idx_off", [](Statement& statement) { statement.function().indexed_move = {}; });
}

}  // namespace sglk::sim
