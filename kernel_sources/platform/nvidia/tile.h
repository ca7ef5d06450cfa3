#pragma once

#include "kernel_sources/platform/nvidia/wave.h"

namespace sglk::tile {

constexpr int kSums = 8, kOwnXs = 2, kLeastYs = 8, kOperandRuns = kFragmentRuns;

SGLK_DEVICE u32 fragment_row(int r, u32 lane = lane_index()) {
  return lane / kQuarters + 8 * r;
}
SGLK_DEVICE u32 fragment_quarter(int /*r*/, u32 lane = lane_index()) {
  return lane % kQuarters;
}
SGLK_DEVICE constexpr u32 fragment_slot(u32 row, u32 quarter) {
  return row * kQuarters + quarter;
}

SGLK_DEVICE constexpr int own_x_of_run(int r) {
  return r;
}
SGLK_DEVICE constexpr int own_x_of_sum(int e) {
  return e / 2 % 2;
}

template <class T, class Combine>
SGLK_DEVICE T reduce_row(T value, Combine combine) {
  return wave_reduce<kQuarters>(value, combine);
}

SGLK_DEVICE u32 y_of_sum(int e, u32 lane = lane_index()) {
  return 2 * (lane % kQuarters) + e % 2 + e / 4 * 8;
}

SGLK_DEVICE u32 depth_of_y(u32 which, u32 y) {
  return y % 8 / 2 * 8 + 4 * which + y / 8 * 2 + y % 2;
}

SGLK_DEVICE constexpr int sum_in_run(int r, int i) {
  return i / 2 * 4 + 2 * r + i % 2;
}

SGLK_DEVICE u32 operand_quarter(int r) {
  return fragment_quarter(r);
}

template <class Value>
SGLK_DEVICE Value operand_run(const Value (&fragment)[kFragmentRuns], int r) {
  return fragment[r];
}

#define SGLK_MMA(type, d, x, y, k)                                                              \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                                    \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                    \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                          \
      : "r"(x[0].pairs[k]), "r"(x[1].pairs[k]), "r"(x[0].pairs[k + 1]), "r"(x[1].pairs[k + 1]), \
        "r"(y.pairs[k]), "r"(y.pairs[k + 1]))

template <class T, int kYs, class Sums>
SGLK_DEVICE Sums multiply_runs(const Run* x, const Run* y, Sums sums) {
#pragma unroll
  for (int k = 0; k < 4; k += 2) {
#pragma unroll
    for (int half = 0; half < kYs / kLeastYs; ++half) {
      float* four = &sums[4 * half];
      if constexpr (kIsSame<T, F16>) {
        SGLK_MMA("f16", four, x, y[half], k);
      } else {
        SGLK_MMA("bf16", four, x, y[half], k);
      }
    }
  }
  return sums;
}

// An X interleaves two runs. Unless they are moved out of the registers that they were loaded into, each use
// does that.
SGLK_DEVICE Run to_keep(const Run& run) {
  return shuffle(run, lane_index());
}

template <class Sums>
SGLK_DEVICE void settle(Sums& /*sums*/) {}

}  // namespace sglk::tile
