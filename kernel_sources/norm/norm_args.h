#pragma once

#include "kernel_sources/common/fp8_output.h"

namespace sglk {

struct NormArgs {
  Rows input;
  Rows residual;  // null for none
  const void* weight;
  RowGrid grid;
  Divisor inner;  // rows along the inner axis
  u32 width;
  float reciprocal_of_width;
  float eps;
  float weight_offset;
  FloatFormat format;
  Rows sum;  // of the input and the residual, which it may replace
  Rows out;
  Fp8Output fp8;  // in place of `out`
};

}  // namespace sglk
