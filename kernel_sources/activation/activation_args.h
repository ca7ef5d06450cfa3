#pragma once

#include "kernel_sources/common/divisor.h"

namespace sglk {

enum class Activation { kSilu, kGelu, kGeluTanh, kGeluQuick };

constexpr bool is_gated(Activation activation) {
  return activation != Activation::kGeluQuick;
}

constexpr int kActivationThreads = 256;

// An item is a pack if rows allow it, and an element if not. A thread takes enough of them to keep 32 bytes
// of loads in flight.
constexpr int activation_items_per_thread(Activation activation, bool packed) {
  if (!packed) return 8;
  return is_gated(activation) ? 1 : 2;
}

// Strides and offsets count items.
struct ActivationArgs {
  void* out;
  const void* input;
  i64 out_stride;
  i64 input_stride;
  i64 value_offset;  // from a gate to the value that it multiplies
  u32 items;
  Divisor items_per_row;
};

}  // namespace sglk
