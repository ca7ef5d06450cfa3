#include "tools/simulator/code/module.h"

#include <algorithm>
#include <map>

#include "tools/simulator/support/error.h"

namespace sglk::sim {

Module::Module(const Comgr& comgr, const Architecture& device, std::span<const std::byte> file)
    : image_(file) {
  const Metadata metadata = comgr.read_metadata(file);
  if (metadata.target.substr(0, metadata.target.find(':')) != device.name) {
    fail(Status::kNoBinaryForGpu,
         {"kernel ", metadata.kernels.empty() ? "" : metadata.kernels[0].name, " was compiled for ",
          metadata.target, ", and the device is ", device.name});
  }

  std::string problems;
  std::map<std::string, u32> registers_of_kernel;
  u32 registers_of_callees = 0;
  for (const Symbol& symbol : image_.symbols()) {
    if (!symbol.is_function) continue;
    const auto function =
        program_.add(device, comgr.disassemble(device.name, symbol.bytes, symbol.address()));
    const bool is_kernel = std::ranges::count(metadata.kernels, symbol.name, &KernelMetadata::name) != 0;
    u32& registers = is_kernel ? registers_of_kernel[symbol.name] : registers_of_callees;
    registers = std::max(registers, function.vector_registers);
    if (function.problems.empty()) continue;
    problems += concat({"\n", is_kernel ? "kernel " : "function ", symbol.name, ":", function.problems});
  }
  if (!problems.empty()) {
    fail(Status::kInvalidImage, {"the simulator lacks instructions for ", device.name, problems});
  }
  program_.link();

  for (const KernelMetadata& kernel : metadata.kernels) {
    const auto descriptor = read_unaligned<KernelDescriptor>(image_.symbol(kernel.name + ".kd").bytes.data());
    if (kernel.wave_size != device.wave_size() || !descriptor.has_default_float_mode()) {
      fail(Status::kInvalidImage, {"kernel ", kernel.name, ": only the default wave size and float mode of ",
                                   device.name, " are simulated"});
    }
    const u32 registers = std::max<u32>({kernel.vector_registers, registers_of_kernel[kernel.name],
                                         registers_of_callees, u32(descriptor.work_item_id_axes())});
    kernels_.push_back({kernel, descriptor, &device, &program_,
                        program_.at(image_.symbol(kernel.name).address()), registers});
  }
}

const Kernel& Module::kernel(std::string_view name) const {
  for (const Kernel& kernel : kernels_) {
    if (kernel.metadata.name == name) return kernel;
  }
  fail(Status::kNotFound, {"the module has no kernel ", name});
}

}  // namespace sglk::sim
