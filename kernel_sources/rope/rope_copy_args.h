#pragma once

#include "kernel_sources/common/row_grid.h"

namespace sglk {

struct RopeCopyArgs {
  Rows query;  // [tokens, heads, head_size], as are the next three
  Rows key;
  Rows query_out;
  Rows key_out;
  const i64* token_positions;
  const float* table;  // [positions, head_size]: cosines, then sines
  u64 positions;
  u32 query_heads;
  RowGrid grid;  // a row is a token
  Divisor threads_per_head;
  u32 head_size;
  FloatFormat format;
};

}  // namespace sglk
