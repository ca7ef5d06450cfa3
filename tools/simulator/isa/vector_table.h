// The entries for vector arithmetic. Each brings with it every encoding and modifier: VOP3, SDWA, DPP,
// 16-bit register halves and dual issue.
#pragma once

#include <map>

#include "tools/simulator/isa/opcode_table.h"
#include "tools/simulator/isa/vector_operation.h"

namespace sglk::sim {

// Departures from the usual operands.
enum Form : u32 {
  kUsual = 0,
  kAccumulates = 1,      // the destination is also the last source
  kKeepsOtherHalf = 2,   // of a 16-bit destination, even on CDNA
  kWritesExec = 4,       // v_cmpx
  kMixesPrecision = 8,   // op_sel_hi says which sources are f16
  kWritesHighHalf = 16,  // whatever op_sel says
  kTakesTruthTable = 32,
};

class VectorTable {
 public:
  explicit VectorTable(OpcodeTable& opcodes) : opcodes_(opcodes) {}

  Family family() const { return opcodes_.family(); }

  void add(std::string_view names, const VectorOperation& operation, u32 form = kUsual);

  // Adds a 32-bit operation and its 16-bit twin.
  void add(std::string_view names, std::string_view narrow_names, const VectorOperation& operation);

  // These derive further instructions from one that has been added.
  void add_form(std::string_view names, std::string_view like, u32 form);
  void add_packed(std::string_view names, std::string_view each_half);
  void add_scalar(std::string_view names, std::string_view like, u32 form = kUsual);

 private:
  const VectorOperation& find(std::string_view name) const;

  OpcodeTable& opcodes_;
  std::map<std::string, VectorOperation, std::less<>> operations_;
};

// An integer operation that wraps, or under the clamp modifier saturates.
VectorOperation or_saturating(VectorOperation wrapping, const VectorOperation& saturating);

void add_integer_operations(VectorTable& table);
void add_float_operations(VectorTable& table);
void add_conversions(VectorTable& table);
void add_comparisons(VectorTable& table);

}  // namespace sglk::sim
