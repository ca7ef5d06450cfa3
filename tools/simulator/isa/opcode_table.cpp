#include "tools/simulator/isa/opcode_table.h"

#include <map>
#include <mutex>

#include "tools/simulator/isa/vector_unit.h"
#include "tools/simulator/support/words.h"

namespace sglk::sim {

OpcodeTable::OpcodeTable(Family family) : family_(family) {
  add_control_opcodes(*this);
  add_scalar_opcodes(*this);
  add_vector_opcodes(*this);
  add_cross_lane_opcodes(*this);
  add_matrix_opcodes(*this);
  add_indexed_move_opcodes(*this);
  add_load_store_opcodes(*this);
  add_atomic_opcodes(*this);
}

const OpcodeTable& OpcodeTable::of(const Architecture& architecture) {
  static std::mutex mutex;
  static auto& tables = *new std::map<Family, const OpcodeTable*>;
  const std::scoped_lock lock(mutex);
  const OpcodeTable*& table = tables[architecture.family];
  if (table == nullptr) table = new OpcodeTable(architecture.family);
  return *table;
}

void OpcodeTable::add(std::string_view names, const Decoder& decoder) {
  for (const std::string_view name : words(names)) {
    if (!decoders_.emplace(name, decoder).second) fail(Status::kUnknown, {name, " is in the table twice"});
  }
}

void OpcodeTable::decode(const AssemblyLine& line, FunctionCode& code) const {
  constexpr std::string_view kDualIssue = " :: ";
  const std::string_view text = line.text;
  const size_t separator = text.find(kDualIssue);
  decode(Statement(text.substr(0, separator), line, code));
  if (separator == std::string_view::npos) return;
  decode(Statement(text.substr(separator + kDualIssue.size()), line, code));
  code.instructions.end()[-2].execute = vector_pair_executor(code.architecture.wave_size());
}

void OpcodeTable::decode(Statement statement) const {
  constexpr std::string_view kDualPrefix = "v_dual_";
  std::string name(statement.mnemonic());
  if (name.starts_with(kDualPrefix)) name.replace(0, kDualPrefix.size(), "v_");
  const std::string_view indexed_move = statement.function().indexed_move;
  if (!indexed_move.empty() && name.starts_with("v_")) {
    if (name != "v_mov_b32") statement.reject({"use under s_set_gpr_idx_on"});
    name = indexed_move;
  }
  const auto found = decoders_.find(name);
  if (found == decoders_.end()) statement.reject({"opcode"});
  found->second(statement);
  statement.expect_consumed();
}

}  // namespace sglk::sim
