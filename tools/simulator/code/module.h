// A loaded code object: its kernels, decoded and ready to run.
#pragma once

#include <array>
#include <vector>

#include "tools/simulator/code/architecture.h"
#include "tools/simulator/code/comgr.h"
#include "tools/simulator/code/elf_image.h"
#include "tools/simulator/code/program.h"

namespace sglk::sim {

// The 64 bytes that tell the command processor how to start a kernel's waves.
struct KernelDescriptor {
  u32 lds_bytes;
  u32 private_bytes;
  u32 argument_bytes;
  std::array<u32, 9> unused;
  u32 resources1;
  u32 resources2;
  u16 properties;
  u16 preloaded_arguments;
  u32 reserved;

  bool has_default_float_mode() const { return (resources1 >> 12 & 0xff) == 0xf0; }
  bool has_private_memory() const { return resources2 & 1; }
  u32 user_sgprs() const { return resources2 >> 1 & 31; }
  bool wants_workgroup_id(int axis) const { return resources2 >> (7 + axis) & 1; }
  int work_item_id_axes() const { return (resources2 >> 11 & 3) + 1; }
  bool uses_dynamic_stack() const { return properties >> 11 & 1; }
};
static_assert(sizeof(KernelDescriptor) == 64);

struct Kernel {
  KernelMetadata metadata;
  KernelDescriptor descriptor;
  const Architecture* architecture;
  const Program* program;
  const Instruction* entry;
  u32 vector_registers;
};

class Module {
 public:
  // Fails, listing them all, if any instructions cannot be simulated.
  Module(const Comgr& comgr, const Architecture& device, std::span<const std::byte> file);

  const Kernel& kernel(std::string_view name) const;

 private:
  ElfImage image_;
  Program program_;
  std::vector<Kernel> kernels_;
};

}  // namespace sglk::sim
