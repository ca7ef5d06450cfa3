#pragma once

#include "kernel_sources/common/row_grid.h"

namespace sglk {

struct ExpertSumArgs {
  const void* input;  // [rows, terms, width]
  void* out;          // [rows, width]
  RowGrid grid;
  u32 terms;
  u32 width;
  float factor;
  FloatFormat format;
};

}  // namespace sglk
