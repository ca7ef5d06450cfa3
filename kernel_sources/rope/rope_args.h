#pragma once

#include "kernel_sources/common/row_grid.h"

namespace sglk {

// What one access moves: the most that alignment allows.
enum class RopeAccess : u8 { kPack, kTwoElements, kElement };

constexpr int rope_run(RopeAccess access, int element_bytes) {
  if (access == RopeAccess::kPack) return kPackBytes / element_bytes;
  return access == RopeAccess::kTwoElements ? 2 : 1;
}

// With short runs, a thread rotates the same pairs of several heads, to keep as many bytes in flight.
constexpr int rope_heads_per_thread(RopeAccess access, int element_bytes) {
  return kPackBytes / element_bytes / rope_run(access, element_bytes);
}

// Strides count elements.
struct RopeHeads {
  void* data;
  i64 batch_stride;
  i64 token_stride;
  i64 head_stride;
};

struct RopeArgs {
  RopeHeads query;
  RopeHeads key;
  const i64* token_positions;
  i64 position_batch_stride;
  i64 position_token_stride;
  const void* table;  // [positions, 2 * pairs]: cosines, then sines
  i64 table_stride;
  u64 positions;
  u32 query_heads;
  u32 heads;  // the query's, then the key's
  u32 pairs;
  RowGrid grid;  // a row is a token
  Divisor threads_per_head;
  Divisor tokens_per_batch;
  FloatFormat format;
};

}  // namespace sglk
