#include "tools/simulator/machine/dispatch.h"

#include "tools/simulator/machine/address_space.h"
#include "tools/simulator/support/error.h"

namespace sglk::sim {
namespace {

constexpr u32 kMaxGridYZ = 65536;
constexpr u32 kDynamicStackBytes = 1024;  // HIP's default limit
constexpr u32 kWidestScalarLoad = 64;     // a compiler may widen a load past the last argument

}  // namespace

Dispatch::Dispatch(const Kernel& kernel, const LaunchShape& shape, void* const* parameters)
    : kernel_(&kernel), shape_(shape) {
  check_shape();
  const KernelDescriptor& descriptor = kernel.descriptor;
  for (int axis = 0; axis < 3; ++axis) {
    packet_.workgroup_size[axis] = shape.block[axis];
    packet_.grid_size[axis] = shape.grid[axis] * shape.block[axis];
  }
  packet_.dimensions = 3;
  packet_.private_bytes =
      descriptor.private_bytes + (descriptor.uses_dynamic_stack() ? kDynamicStackBytes : 0);
  packet_.lds_bytes = descriptor.lds_bytes + shape.dynamic_lds_bytes;

  arguments_.resize((descriptor.argument_bytes + kWidestScalarLoad) / sizeof(u32) + 1);
  for (const ArgumentMetadata& argument : kernel.metadata.arguments) {
    std::byte* slot = reinterpret_cast<std::byte*>(arguments_.data()) + argument.offset;
    if (argument.kind.starts_with("hidden_")) {
      const u64 value = hidden_argument(argument.kind);
      std::memcpy(slot, &value, std::min<size_t>(argument.bytes, sizeof value));
    } else if (parameters == nullptr || *parameters == nullptr) {
      fail(Status::kInvalidValue, {"kernel ", kernel.metadata.name, ": kernelParams lacks an argument"});
    } else {
      std::memcpy(slot, *parameters++, argument.bytes);
    }
  }
}

void Dispatch::check_shape() const {
  const auto& [grid, block, dynamic_lds_bytes] = shape_;
  const auto refuse = [&](Status status, std::initializer_list<Text> reason) {
    fail(status,
         {"kernel ", kernel_->metadata.name, ": cannot launch ", grid[0], " x ", grid[1], " x ", grid[2],
          " workgroups of ", block[0], " x ", block[1], " x ", block[2], ": ", concat(reason)});
  };
  for (int axis = 0; axis < 3; ++axis) {
    const u64 work_items = u64{grid[axis]} * block[axis];
    if (work_items == 0) refuse(Status::kInvalidConfiguration, {"a dimension is zero"});
    if (work_items >> 32 != 0 || block[axis] > kMaxWorkgroupSize || (axis > 0 && grid[axis] > kMaxGridYZ)) {
      refuse(Status::kInvalidConfiguration, {"a dimension is too large"});
    }
  }
  if (workgroup_size() > kernel_->metadata.max_workgroup_size) {
    refuse(Status::kInvalidConfiguration,
           {"it was compiled for at most ", kernel_->metadata.max_workgroup_size, " work-items"});
  }
  const u64 lds_bytes = u64{kernel_->descriptor.lds_bytes} + dynamic_lds_bytes;
  if (lds_bytes > kernel_->architecture->lds_bytes) {
    refuse(Status::kInvalidValue, {"it needs ", lds_bytes, " bytes of LDS, and ", kernel_->architecture->name,
                                   " has ", kernel_->architecture->lds_bytes});
  }
}

// The rest are zero: remainders and global offsets, and the buffers of services that are not simulated.
u64 Dispatch::hidden_argument(std::string_view kind) const {
  if (kind.starts_with("hidden_block_count_")) return shape_.grid.at(kind.back() - 'x');
  if (kind.starts_with("hidden_group_size_")) return shape_.block.at(kind.back() - 'x');
  if (kind == "hidden_grid_dims") return packet_.dimensions;
  if (kind == "hidden_dynamic_lds_size") return shape_.dynamic_lds_bytes;
  if (kind == "hidden_shared_base") return kLdsAperture >> 32;
  if (kind == "hidden_private_base") return kPrivateAperture >> 32;
  return 0;
}

}  // namespace sglk::sim
