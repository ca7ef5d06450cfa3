#pragma once

#include "kernel_sources/common/divisor.h"

namespace sglk {

constexpr int kMostAlignThreads = 1024;

// Ids and counts are both read this many at a time.
constexpr int kAlignRun = 4;

// The lanes that fill one bucket's padding.
constexpr int kLanesPerGap = 16;

// The (token, choice) pairs, cut into spans of equal length.
struct Pairs {
  const void* ids;
  i64 row_stride;  // these three are for ids that are not packed
  i64 column_stride;
  Divisor columns;
  u32 count;
  u32 per_span;      // a multiple of kAlignRun
  u32 first_bucket;  // 1 drops the id -1
  u32 buckets;
};

struct CountArgs {
  Pairs pairs;
  u32* span_counts;  // [spans / kAlignRun, buckets, kAlignRun]
  u32 threads;
};

struct AlignArgs {
  Pairs pairs;
  i32* sorted;
  i32* block_experts;
  i32* total;
  const u32* span_counts;  // null if there is one span
  u32 span_count_runs;     // how many runs those make
  Divisor buckets;
  Divisor block_size;
  u32 slots;            // in `sorted`
  u32 pairs_per_share;  // a multiple of kAlignRun
  u32 shares_per_span;  // the grid's width
  u32 threads;
  u32 grid_threads;
  bool pad;
};

}  // namespace sglk
