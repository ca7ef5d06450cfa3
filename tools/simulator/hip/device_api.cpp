// HIP's device, stream and version queries.
#include <algorithm>
#include <cstdio>

#include "tools/simulator/hip/runtime.h"
#include "tools/simulator/hip/status.h"

namespace sglk::sim {
namespace {

constexpr int kMaxGridX = 0x7fffffff;
constexpr int kMaxGridYZ = 65536;

// hipDeviceProp_tR0600, with the fields that stay zero left opaque.
struct DeviceProperties {
  std::array<char, 256> name;
  std::array<char, 40> identity_and_memory;
  size_t lds_bytes;
  int registers;
  int wave_size;
  size_t pitch;
  int max_workgroup_size;
  std::array<int, 3> max_block;
  std::array<int, 3> max_grid;
  std::array<char, 40> clock_and_alignments;
  int compute_units;
  std::array<char, 768> limits;
  std::array<char, 256> architecture;
  std::array<char, 56> rest;
};
static_assert(sizeof(DeviceProperties) == 1472 && offsetof(DeviceProperties, compute_units) == 388);

DeviceProperties properties_of(const Architecture& device) {
  DeviceProperties properties{};
  std::ranges::copy(concat({device.product, " (simulated)"}), properties.name.begin());
  std::ranges::copy(concat({device.name, device.features}), properties.architecture.begin());
  properties.lds_bytes = device.lds_bytes;
  properties.wave_size = device.wave_size();
  properties.max_workgroup_size = kMaxWorkgroupSize;
  properties.max_block.fill(kMaxWorkgroupSize);
  properties.max_grid = {kMaxGridX, kMaxGridYZ, kMaxGridYZ};
  properties.compute_units = device.compute_units;
  return properties;
}

int attribute_of(const Architecture& device, int attribute) {
  enum {
    kMaxThreadsPerBlock = 56,
    kComputeUnits = 63,
    kLdsPerBlock = 74,
    kWarpSize = 87,
    kWallClockRate = 10017
  };
  if (attribute == kMaxThreadsPerBlock) return kMaxWorkgroupSize;
  if (attribute == kComputeUnits) return device.compute_units;
  if (attribute == kLdsPerBlock) return device.lds_bytes;
  if (attribute == kWarpSize) return device.wave_size();
  if (attribute == kWallClockRate) return kWallClockKilohertz;
  fail(Status::kInvalidValue, {"device attribute ", attribute, " is not simulated"});
}

// Work is finished when its call returns, so there is never anything to wait for.
void synchronize() {
  if (Runtime::instance().is_capturing()) {
    fail(Status::kStreamCaptureUnsupported, {"cannot synchronize during a capture"});
  }
}

}  // namespace

extern "C" int sglkSimConfigure(const char* comgr_path, const char* architectures) {
  return status_of([&] { Runtime::instance().configure(&required(comgr_path), &required(architectures)); });
}

extern "C" void sglkSimSetSeed(uint64_t seed) {
  Runtime::instance().set_seed(seed);
}

extern "C" void sglkSimSetMachine(const SglkSimMachine* machine) {
  Runtime::instance().machine() = *machine;
}

extern "C" int hipInit(unsigned) {
  return status_of([] { Runtime::instance().device(0); });
}

extern "C" int hipRuntimeGetVersion(int* version) {
  return status_of([&] { required(version) = Runtime::instance().machine().hip_version; });
}

extern "C" int hipGetDeviceCount(int* count) {
  return status_of([&] {
    required(count) = Runtime::instance().device_count();
    Runtime::instance().device(0);
  });
}

extern "C" int hipGetDevice(int* device) {
  return status_of([&] {
    Runtime::instance().device(0);
    required(device) = Runtime::instance().current_device();
  });
}

extern "C" int hipSetDevice(int device) {
  return status_of([&] { Runtime::instance().set_current_device(device); });
}

extern "C" int hipGetDevicePropertiesR0600(void* properties, int device) {
  return status_of([&] {
    required(static_cast<DeviceProperties*>(properties)) = properties_of(Runtime::instance().device(device));
  });
}

extern "C" int hipDeviceGetAttribute(int* value, int attribute, int device) {
  return status_of([&] { required(value) = attribute_of(Runtime::instance().device(device), attribute); });
}

extern "C" int hipDeviceGetPCIBusId(char* address, int size, int device) {
  return status_of([&] {
    Runtime::instance().device(device);
    std::snprintf(&required(address), size, "0000:%02x:00.0", device);
  });
}

extern "C" int hipDeviceCanAccessPeer(int* can_access, int device, int peer) {
  return status_of([&] {
    Runtime::instance().device(std::max(device, peer));
    required(can_access) = device != peer && Runtime::instance().machine().has_peer_access;
  });
}

// Instinct GPUs are one hop of xGMI apart, and Radeons two of PCIe.
extern "C" int hipExtGetLinkTypeAndHopCount(int device, int /*peer*/, unsigned* type, unsigned* hops) {
  return status_of([&] {
    constexpr unsigned kPcie = 2, kXgmi = 4;
    const bool is_instinct = Runtime::instance().device(device).wave_size() == 64;
    required(type) = is_instinct ? kXgmi : kPcie;
    required(hops) = is_instinct ? 1 : 2;
  });
}

extern "C" int hipDeviceSynchronize() {
  return status_of(synchronize);
}

extern "C" int hipStreamSynchronize(void*) {
  return status_of(synchronize);
}

}  // namespace sglk::sim
