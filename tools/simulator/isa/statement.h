// One instruction's text, as LLVM prints it, and the means to turn its parts into an Instruction.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "tools/simulator/code/architecture.h"
#include "tools/simulator/code/comgr.h"
#include "tools/simulator/isa/instruction.h"
#include "tools/simulator/support/error.h"

namespace sglk::sim {

// What decoding one function builds up.
struct FunctionCode {
  const Architecture& architecture;
  std::vector<Instruction>& instructions;
  u32 vector_registers = 0;
  std::string_view indexed_move;  // what v_mov_b32 means after s_set_gpr_idx_on; otherwise empty
};

// An operand with the decorations of its text.
struct WrittenOperand {
  Operand operand;
  bool negated = false;
  bool absolute = false;
  bool sign_extended = false;
  bool high_half = false;
};

i64 parse_integer(std::string_view text);

class Statement {
 public:
  Statement(std::string_view text, const AssemblyLine& line, FunctionCode& code);

  // Without the suffix that names an encoding.
  std::string_view mnemonic() const { return mnemonic_; }
  bool is_sdwa() const { return is_sdwa_; }
  const Architecture& architecture() const { return code_.architecture; }
  u32 first_word() const { return line_.first_word; }
  u64 next_address() const { return line_.address + line_.bytes; }
  FunctionCode& function() { return code_; }

  // Operands are consumed from left to right.
  size_t operands_left() const { return operands_.size() - next_operand_; }
  std::string_view take_text();
  WrittenOperand take_written(Type type);
  Operand take_source(Type type = Type::kU32);
  Operand take_vector();
  Operand take_scalar_result(Type type = Type::kU32);

  // Modifiers are consumed by name. A list such as [0,1,1] comes back as a mask, its first item lowest.
  std::optional<std::string_view> take_modifier(std::string_view name);
  bool take_flag(std::string_view name) { return take_modifier(name).has_value(); }
  i64 take_number(std::string_view name, i64 otherwise = 0);
  u32 take_mask(std::string_view name, u32 otherwise = 0);

  void ignore_rest();
  // Whatever no decoder consumed would otherwise be silently without effect.
  void expect_consumed() const;

  // The reference lasts until the next call.
  Instruction& emit(Execute execute);
  [[noreturn]] void reject(std::initializer_list<Text> what) const;

 private:
  Operand parse_operand(std::string_view text, Type type);

  const AssemblyLine& line_;
  FunctionCode& code_;
  std::string_view mnemonic_;
  std::vector<std::string_view> operands_;
  std::vector<std::string_view> modifiers_;
  size_t next_operand_ = 0;
  bool is_sdwa_ = false;
};

}  // namespace sglk::sim
