#pragma once

#include "kernel_sources/common/divisor.h"

namespace sglk {

enum class Activation { kSilu, kGelu, kGeluTanh, kGeluQuick };

constexpr bool is_gated(Activation activation) {
  return activation != Activation::kGeluQuick;
}

constexpr int kActivationThreads = 128;

// An item is a pack if rows allow it, and an element if not. Either way a thread moves about as many bytes.
constexpr int activation_items_per_thread(bool packed) {
  return packed ? 1 : 8;
}

// Strides and offsets count items.
struct ActivationArgs {
  void* out;
  const void* input;
  i64 out_stride;
  i64 input_stride;
  i64 value_offset;  // from a gate to the value that it multiplies
  u32 threads;
  Divisor threads_per_row;
  u32 items_per_row;
};

}  // namespace sglk
