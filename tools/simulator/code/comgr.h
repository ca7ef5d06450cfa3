// The two services of AMD's code object manager that the simulator needs: disassembly and metadata.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/simulator/support/numbers.h"

namespace sglk::sim {

struct AssemblyLine {
  u64 address;
  u32 bytes;
  u32 first_word;
  std::string text;
};

struct ArgumentMetadata {
  std::string kind;  // "by_value", "hidden_block_count_x", ...
  u32 offset;
  u32 bytes;
};

struct KernelMetadata {
  std::string name;
  u32 max_workgroup_size;
  int wave_size;
  u32 vector_registers;
  std::vector<ArgumentMetadata> arguments;
};

struct Metadata {
  std::string target;  // "gfx942", with any features that the code requires
  std::vector<KernelMetadata> kernels;
};

class Comgr {
 public:
  explicit Comgr(const std::string& path);

  Metadata read_metadata(std::span<const std::byte> code_object) const;

  // `code` starts at `address`.
  std::vector<AssemblyLine> disassemble(std::string_view architecture, std::span<const std::byte> code,
                                        u64 address) const;

  struct Api;

 private:
  std::shared_ptr<const Api> api_;
};

}  // namespace sglk::sim
