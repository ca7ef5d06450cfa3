// What the host tells a kernel that works on rows.
#pragma once

#include "kernel_sources/common/divisor.h"

namespace sglk {

// The size of a workgroup that holds several rows, or a piece of one.
constexpr int kRowThreads = 128;

// In place of a constant number of lanes for each row.
constexpr int kRunTimeLanes = 0;
constexpr int kWholeWorkgroup = -1;

// The rows of one launch. Each gets `lanes` consecutive threads. `launch_rows` fills this in.
struct RowGrid {
  u32 first_row;
  u32 rows;
  u32 block_threads;
  Divisor lanes;
};

// The limits of a `RowTile`: a lane holds a few runs of 8 elements, and a row takes at most a whole
// workgroup.
constexpr int kRunLength = 8;
constexpr int kMaxRuns = 4;
constexpr int kMaxRowLanes = 1024;

// The most lanes of a row that shares its workgroup with others.
constexpr int kMaxNarrowLanes = 32;

// In a row that is not aligned, this many lanes interleave their runs, so that their accesses coalesce.
constexpr int interleaved_lanes(bool wide) {
  return wide ? 32 : 16;
}

// A tensor seen as [outer, inner, width]. Strides count elements.
struct Rows {
  void* data;
  u32 outer_stride;
  u32 inner_stride;

  template <class T>
  constexpr T* at(u32 outer, u32 inner) const {
    return static_cast<T*>(data) + (u64{outer} * outer_stride + u64{inner} * inner_stride);
  }
};

}  // namespace sglk
