#pragma once

#include "kernel_sources/common/row_grid.h"

namespace sglk {

enum class Activation { kSilu, kGelu, kGeluTanh, kGeluQuick };

constexpr bool is_gated(Activation activation) {
  return activation != Activation::kGeluQuick;
}

// Strides and offsets count elements.
struct ActivationArgs {
  void* out;
  const void* input;
  i64 out_stride;
  i64 input_stride;
  i64 value_offset;  // from a gate to the value that it multiplies
  RowGrid grid;

  // Needed only where rows are not whole, aligned packs.
  i64 last_input;  // from `input`
  i32 width;
  Activation activation;
  FloatFormat format;
};

}  // namespace sglk
