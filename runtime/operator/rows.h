// Launches a kernel over rows, and lays a row out over lanes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>

#include "kernel_sources/common/row_grid.h"
#include "runtime/operator/kernel.h"

namespace sglk {

// Kernels index their work with 32 bits, which is cheaper than 64 and is what `Divisor` takes.
constexpr int64_t kMaxItemsPerLaunch = int64_t{1} << 30;

struct RowShape {
  int64_t rows;
  int64_t lanes;  // threads for each row
  int block_threads = kRowThreads;
  int64_t inner = 1;  // the grid's second dimension, where each row has a workgroup
};

// Calls `visit(grid)` for each span of rows that fits one launch: nearly always one, and none if there is no
// work.
template <class Visit>
void for_each_launch(RowShape shape, Visit visit, int64_t max_threads = kMaxItemsPerLaunch) {
  if (shape.rows == 0 || shape.lanes == 0) return;
  require(shape.rows <= INT32_MAX, "the input has ", shape.rows, " rows, expected under 2^31");
  require(shape.lanes <= max_threads, "one row needs ", shape.lanes, " threads, expected at most ",
          max_threads);
  const int64_t span = max_threads / shape.lanes;
  for (int64_t first = 0; first < shape.rows; first += span) {
    visit(RowGrid{.first_row = static_cast<u32>(first),
                  .rows = static_cast<u32>(std::min(span, shape.rows - first)),
                  .block_threads = static_cast<u32>(shape.block_threads),
                  .lanes = Divisor(shape.lanes)});
  }
}

// For a kernel that makes a `RowGroup` from `args.grid`, which this sets.
template <class Args>
void launch_rows(Call& call, Launcher<Args> kernel, RowShape shape, std::type_identity_t<Args> args) {
  for_each_launch(shape, [&](const RowGrid& grid) {
    args.grid = grid;
    const int64_t blocks = ceil_div(grid.rows * shape.lanes, shape.block_threads);
    kernel.launch(call, {.blocks = blocks, .threads = shape.block_threads, .blocks_y = shape.inner}, args);
  });
}

// How a `RowTile` holds a row.
struct TileLayout {
  static constexpr int64_t kMaxWidth = kMaxRuns * kRunLength * kMaxRowLanes;

  // How many runs a lane should get in a narrow row, and in a wide one. More runs keep more bytes in flight
  // for each thread, and fewer finish a single row sooner.
  struct Runs {
    int narrow;
    int wide;
  };

  // A wide row gets more runs if it needs them, and at least two if it is unaligned. One wider than kMaxWidth
  // gets the layout of the widest.
  TileLayout(int64_t width, bool aligned, Runs wanted, const Target& target, int min_lanes = 4);

  // For work with no reduction, where threads can cover the rows end to end.
  static TileLayout end_to_end(int64_t width, bool aligned, int runs);

  // For `rows` in all, of which `inner` lie along the inner axis.
  RowShape shape(int64_t rows, int64_t inner = 1) const;

  int runs;
  int lanes;
  bool aligned;
  bool wide = false;

 private:
  TileLayout(int runs, int lanes, bool aligned) : runs(runs), lanes(lanes), aligned(aligned) {}
};

// A kernel's axes after its dtype, for `RowTile<kRuns, kAligned, kWide>`, and the values that a layout can
// have.
Axis<int> tile_runs();
Axis<bool> tile_alignment();
Axis<bool> tile_extent();

constexpr bool is_tile_layout(int runs, bool aligned, bool wide) {
  return wide ? aligned || runs > 1 : runs <= 2;
}

constexpr int tile_threads(bool wide) {
  return wide ? kMaxRowLanes : kRowThreads;
}

// Whether rows of this width can move as whole runs in all these tensors. A null one does not count.
bool have_aligned_runs(int64_t width, std::initializer_list<const Tensor*> tensors);

// Fails if a stride is too large for `Rows`.
Rows rows_of(const char* name, void* data, int64_t outer_stride, int64_t inner_stride);

// Tensors of one shape as `Rows`. `inner` is 1 if one stride steps through the rows of each, and otherwise
// they must have three axes. The shorter of the first two is then the inner one.
struct RowsOf {
  RowsOf(std::initializer_list<std::pair<const char*, const Tensor*>> tensors);

  Rows operator()(const char* name, const Tensor& tensor) const;

  int64_t inner = 1;

 private:
  int inner_axis_ = 0;
};

}  // namespace sglk
