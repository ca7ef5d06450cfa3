#pragma once

#include "kernel_sources/common/fp8_encoding.h"
#include "kernel_sources/common/row_grid.h"

namespace sglk {

constexpr int kQkColumnsPerLane = 2 * kRunLength;

// The query, the key or the value. A row is as many heads of one token as a lane takes.
struct QkSection {
  Rows heads;
  const void* weight;  // or null, for no norm
  u32 first_row;       // in the grid, where it starts a workgroup
  u32 rows;
  u32 head_count;
  Divisor rows_per_token;
};

struct KvCaches {
  bool are_fp8;
  Fp8Format format;
  u32 slot_count;
  const i64* slots;  // one for each token
  Rows k;            // in bytes
  Rows v;
  const float* k_scale;  // or null
  const float* v_scale;
};

struct QkArgs {
  RowGrid grid;
  QkSection q;
  QkSection k;
  QkSection v;

  float reciprocal_of_width;
  float eps;
  float weight_offset;

  // The rotation, unless `positions` is null.
  const i64* positions;
  const float* table;  // [table_rows, rotated]: cosines, then sines
  u32 table_rows;
  u32 rotated;
  bool is_neox;

  KvCaches caches;  // no store if `slots` is null
};

struct KvStoreArgs {
  RowGrid grid;  // a row is a token
  Rows k;
  Rows v;
  Divisor threads_per_head;
  FloatFormat format;
  KvCaches caches;
};

}  // namespace sglk
