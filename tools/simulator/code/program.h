// The decoded instructions of one code object.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/simulator/code/architecture.h"
#include "tools/simulator/code/comgr.h"
#include "tools/simulator/isa/instruction.h"

namespace sglk::sim {

class Program {
 public:
  struct Function {
    u32 vector_registers = 0;
    std::string problems;  // a line for each distinct thing that could not be decoded
  };

  Function add(const Architecture& architecture, const std::vector<AssemblyLine>& lines);

  // Resolves branches, once every function has been added.
  void link();

  const Instruction* at(u64 address) const;
  const std::string& text_of(const Instruction& instruction) const;

 private:
  std::vector<Instruction> instructions_;
  std::vector<std::string> texts_;
  std::map<u64, size_t> index_at_;
};

}  // namespace sglk::sim
