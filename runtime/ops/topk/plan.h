// How a top-k call is spread over the GPU. It follows from shapes alone, since lengths are on the device.
#pragma once

#include <cstdint>

#include "kernel_sources/topk/topk_args.h"

namespace sglk {

// The registers of a CU hold the tiles of this many threads.
constexpr int kTopkThreadsPerUnit = 1024;

struct TopkGpu {
  int compute_units;
  int lds_budget;      // for one workgroup
  int unit_lds_bytes;  // for all that share a CU
  int max_parts;       // workgroups that may split one row
  int blocks_per_cu;   // that may share a CU
};

struct TopkShape {
  int64_t rows;
  int64_t width;
  bool aligned;  // every row starts on a pack's boundary
  int k;
};

struct TopkPlan {
  int threads;
  bool long_rows;  // a row may not fit in a tile
  int buffer_capacity;
  bool buffers_scores;
  int lds_bytes;    // dynamic
  TopkSplit split;  // without its mailboxes
};

TopkPlan plan_topk(const TopkShape& shape, const TopkGpu& gpu);

}  // namespace sglk
