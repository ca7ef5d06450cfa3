#include "runtime/device.h"

#include <algorithm>

#include "runtime/jit/code_object.h"
#include "runtime/support/report.h"
#include "runtime/support/setup_lock.h"

namespace sglk {

Device::Device(Driver& driver, int ordinal)
    : driver_(driver),
      ordinal_(ordinal),
      properties_(driver.properties(ordinal)),
      target_(describe_target(properties_.architecture)),
      functions_(catalogue().size()) {
  if (properties_.wave_size != target_.wave_size) {
    fail("GPU ", ordinal, " (", properties_.architecture, ") has waves of ", properties_.wave_size,
         " lanes, expected ", target_.wave_size,
         ". Check HSA_OVERRIDE_GFX_VERSION and GPU_ENABLE_WAVE32_MODE");
  }
  // A runtime may offer less LDS than the chip has.
  target_.topk_lds_bytes = std::min(target_.topk_lds_bytes, topk_lds_budget(properties_.lds_bytes));
}

void Device::pose_as(int compute_units, int topk_lds_bytes) {
  properties_.compute_units = compute_units;
  target_.topk_lds_bytes = topk_lds_bytes;
}

Function Device::load(const Variant& variant) {
  const auto lock = lock_setup();
  std::atomic<Function>& slot = functions_[variant.id];
  if (!slot) slot = driver_.load(ordinal_, code_object_for(variant, target_), variant.symbol());
  return slot;
}

}  // namespace sglk
