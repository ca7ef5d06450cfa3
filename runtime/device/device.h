#pragma once

#include <array>
#include <atomic>
#include <string>
#include <vector>

#include "kernel_sources/common/argument_fault.h"
#include "runtime/device/constant.h"
#include "runtime/device/tunings.h"
#include "runtime/device/watched_word.h"
#include "runtime/driver/driver.h"
#include "runtime/jit/catalogue.h"
#include "runtime/target/target.h"

namespace sglk {

// One GPU, real or simulated, and the kernels loaded on it. It lives as long as the process.
class Device {
 public:
  Device(Driver& driver, int ordinal);

  Driver& driver() const { return driver_; }
  int ordinal() const { return ordinal_; }
  const DeviceProperties& properties() const { return properties_; }
  const Target& target() const { return target_; }
  int compute_units() const { return properties_.compute_units; }

  // Compiled and loaded on first use; after that, one load from a table.
  Function function(const Variant& variant) {
    const Function loaded = functions_[variant.id].load(std::memory_order_acquire);
    return loaded ? loaded : load(variant);
  }

  // The same ahead of a call. Threads that do this compile side by side.
  void preload(const Variant& variant);

  // One for each kind of fault, made on first use.
  WatchedWord& fault_word(ArgumentFault fault);

  // Lets tests reach the paths of a GPU of another size. Neither figure reaches the compiled code.
  void pose_as(int compute_units, int topk_lds_bytes);

  int constant(const Constant& which) const { return constants_[which.id()]; }
  void set_constant(const Constant& which, int value) { constants_[which.id()] = value; }

  Tunings& tunings() { return tunings_; }

  // Unless a self-check has found it wrong on this GPU. Products then use dot products.
  bool trusts_matrix_unit() const { return trusts_matrix_unit_; }
  void trust_matrix_unit(bool trusts) { trusts_matrix_unit_ = trusts; }

 private:
  Function load(const Variant& variant);
  std::string code_of(const Variant& variant) const;

  Driver& driver_;
  int ordinal_;
  DeviceProperties properties_;
  Target target_;
  std::vector<int> constants_;
  std::vector<std::atomic<Function>> functions_;
  std::array<std::atomic<WatchedWord*>, 2> fault_words_{};
  Tunings tunings_;
  std::atomic<bool> trusts_matrix_unit_ = true;
};

}  // namespace sglk
