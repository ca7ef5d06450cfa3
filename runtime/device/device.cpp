#include "runtime/device/device.h"

#include <algorithm>

#include "runtime/jit/code_object.h"
#include "runtime/support/report.h"
#include "runtime/support/setup_lock.h"

namespace sglk {
namespace {

std::string describe_fault(uint32_t fault) {
  if (fault == static_cast<uint32_t>(ArgumentFault::kSlotOutsidePool)) {
    return "src_indices or dst_indices of this KV transfer or an earlier one had a slot outside its pool, "
           "expected 0 up to the pool's size. That slot was not moved, and the others were";
  }
  return "tree_mask of this call or an earlier one was too short, expected draft_token_num * "
         "(verified_seq_len + draft_token_num) bytes for each request. Those that did not fit got no mask";
}

}  // namespace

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
  for (const Constant* constant : all_constants()) constants_.push_back(constant->default_for(target_));
  // A runtime may offer less LDS than the chip has.
  target_.topk_lds_bytes = std::min(target_.topk_lds_bytes, topk_lds_budget(properties_.lds_bytes));
}

void Device::pose_as(int compute_units, int topk_lds_bytes) {
  properties_.compute_units = compute_units;
  target_.topk_lds_bytes = topk_lds_bytes;
}

WatchedWord& Device::fault_word(ArgumentFault fault) {
  std::atomic<WatchedWord*>& word = fault_words_.at(static_cast<size_t>(fault) - 1);
  if (!word) {
    const auto lock = lock_setup();
    if (!word) word = new WatchedWord(driver_, ordinal_, describe_fault);
  }
  return *word;
}

std::string Device::code_of(const Variant& variant) const {
  require(variant.exists_on(target_), variant.name, " is not in the catalogue of ", target_.name,
          "; please report this");
  return code_object_for(variant, target_);
}

Function Device::load(const Variant& variant) {
  const auto lock = lock_setup();
  std::atomic<Function>& slot = functions_[variant.id];
  if (!slot) slot = driver_.load(ordinal_, code_of(variant), variant.symbol());
  return slot;
}

void Device::preload(const Variant& variant) {
  std::atomic<Function>& slot = functions_[variant.id];
  if (slot) return;
  const std::string code = code_of(variant);
  const auto lock = lock_setup();
  if (!slot) slot = driver_.load(ordinal_, code, variant.symbol());
}

}  // namespace sglk
