// Every mnemonic of one family, and how to decode it.
#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "tools/simulator/isa/statement.h"

namespace sglk::sim {

class OpcodeTable {
 public:
  using Decoder = std::function<void(Statement&)>;

  static const OpcodeTable& of(const Architecture& architecture);

  Family family() const { return family_; }

  // `names` holds the spellings of one instruction, separated by spaces. Families share the table's
  // entries, since only what a family has is ever printed for it; an entry depends on family() only where
  // one name has two meanings.
  void add(std::string_view names, const Decoder& decoder);

  // Appends what the line does to `code`, or throws what is unknown about it.
  void decode(const AssemblyLine& line, FunctionCode& code) const;

 private:
  explicit OpcodeTable(Family family);
  void decode(Statement statement) const;

  Family family_;
  std::unordered_map<std::string, Decoder> decoders_;
};

void add_control_opcodes(OpcodeTable& table);
void add_scalar_opcodes(OpcodeTable& table);
void add_vector_opcodes(OpcodeTable& table);
void add_cross_lane_opcodes(OpcodeTable& table);
void add_matrix_opcodes(OpcodeTable& table);
void add_indexed_move_opcodes(OpcodeTable& table);
void add_load_store_opcodes(OpcodeTable& table);
void add_atomic_opcodes(OpcodeTable& table);

}  // namespace sglk::sim
