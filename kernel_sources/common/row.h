// The lanes that work on one row, and reductions over them. Every lane of a wave takes part in a reduction.
#pragma once

#include "kernel_sources/common/block.h"
#include "kernel_sources/common/pack.h"
#include "kernel_sources/common/row_grid.h"

namespace sglk {

// A row's place among those of a tensor seen as [outer, inner, width].
struct RowIndex {
  u32 outer;
  u32 inner;
};

// Which row this thread works on. With a constant `kLanes`, the workgroup has kRowThreads.
template <int kLanes = kRunTimeLanes>
struct RowGroup {
  SGLK_DEVICE explicit RowGroup(const RowGrid& grid) : lanes(kLanes ? kLanes : grid.lanes.value()) {
    const u32 thread = block_index() * (kLanes ? kRowThreads : grid.block_threads) + thread_index();
    const u32 in_grid = rows_before(grid, thread);
    lane = thread - in_grid * lanes;
    row = grid.first_row + minimum(in_grid, grid.rows - 1);
    is_spare = in_grid >= grid.rows;
    wave_is_idle = rows_before(grid, thread - lane_index()) >= grid.rows;
  }

  // How many of this launch's rows come before the row of `thread`, an index in the whole grid.
  static SGLK_DEVICE u32 rows_before(const RowGrid& grid, u32 thread) {
    if constexpr (kLanes == kRunTimeLanes)
      return thread / grid.lanes;
    else
      return thread / kLanes;
  }

  SGLK_DEVICE RowIndex index(const Divisor& inner) const { return {row / inner, row % inner}; }

  // A reduction has three steps, so that several can share a barrier: `begin`, `barrier` and `end`, which
  // gives every lane the result. Here the first does it all, and `lanes` must be 4, 8, 16 or 32.
  template <class T, class Combine>
  SGLK_DEVICE T begin_reduce(T value, Combine combine) const {
    value = wave_reduce<4>(value, combine);
    if (lanes == 4) return value;
    value = wave_reduce<8, 4>(value, combine);
    if (lanes == 8) return value;
    value = wave_reduce<16, 8>(value, combine);
    return lanes == 16 ? value : wave_reduce<32, 16>(value, combine);
  }

  SGLK_DEVICE void barrier() const {}

  template <class T, class Combine>
  SGLK_DEVICE T end_reduce(T begun, Combine /*combine*/) const {
    return begun;
  }

  u32 lanes;
  u32 lane;
  u32 row;

  // The last workgroup may have more lanes than there are rows for. Spare groups repeat the last row, so that
  // they can load and reduce without a branch. A wave that has only spare groups can return at once.
  bool is_spare;
  bool wave_is_idle;
};

// A row with a workgroup of its own, of any number of whole waves. Its addresses are scalars.
template <>
struct RowGroup<kWholeWorkgroup> {
  SGLK_DEVICE explicit RowGroup(const RowGrid& grid)
      : lanes(grid.block_threads), lane(thread_index()), row(grid.first_row + block_index()) {}

  // Here `row` counts along the outer axis, and the grid has a second dimension for the inner one.
  SGLK_DEVICE RowIndex index(const Divisor& /*inner*/) const { return {row, block_index_y()}; }

  // Each `Combine` has its own LDS, which may be used once. Zero must leave `combine` unchanged.
  template <class T, class Combine>
  SGLK_DEVICE T begin_reduce(T value, Combine combine) const {
    T* const of_wave = wave_results<T, Combine>()[0].items;
    if (lane >= lanes / kWaveSize && lane < kMaxWaves) of_wave[lane] = T{};
    value = wave_reduce(value, combine);
    if (lane_index() == 0) of_wave[lane / kWaveSize] = value;
    return value;
  }

  SGLK_DEVICE void barrier() const { block_barrier(); }

  template <class T, class Combine>
  SGLK_DEVICE T end_reduce(T /*begun*/, Combine combine) const {
    const Pack<T, kAtOnce>* const of_wave = wave_results<T, Combine>();
    if constexpr (kIsSame<T, u32>) return wave_reduce<kMaxWaves>(of_wave[0].items[lane % kMaxWaves], combine);

    // Every lane reads all the waves' results, which has less latency than another exchange of floats.
    T total = fold(of_wave[0], combine);
#pragma unroll
    for (u32 first = kAtOnce; first < kMaxWaves; first += kAtOnce) {
      if (first * kWaveSize >= lanes) break;
      total = combine(total, fold(of_wave[first / kAtOnce], combine));
    }
    return total;
  }

  u32 lanes;
  u32 lane;
  u32 row;
  static constexpr bool is_spare = false;

 private:
  static constexpr u32 kMaxWaves = kMaxRowLanes / kWaveSize, kAtOnce = 8;

  template <class T, class Combine>
  static SGLK_DEVICE Pack<T, kAtOnce>* wave_results() {
    SGLK_SHARED Pack<T, kAtOnce> results[kMaxWaves / kAtOnce];
    return results;
  }
};

template <class Group, class T, class Combine>
SGLK_DEVICE T row_reduce(const Group& group, T value, Combine combine) {
  value = group.begin_reduce(value, combine);
  group.barrier();
  return group.end_reduce(value, combine);
}

// These two cover one lane's values. Two chains of operations halve the latency.
template <int kCount>
SGLK_DEVICE float sum_of_squares(const Floats<kCount>& x) {
  float sums[2]{};
#pragma unroll
  for (int i = 0; i < kCount; ++i) sums[i % 2] = fma(x[i], x[i], sums[i % 2]);
  return sums[0] + sums[1];
}

// It ignores NaN, and returns bits: magnitudes order as their bits do, and integers reduce faster.
template <int kCount>
SGLK_DEVICE u32 max_abs_bits(const Floats<kCount>& x) {
  float largest[2]{};
#pragma unroll
  for (int i = 0; i < kCount; ++i) largest[i % 2] = maximum(largest[i % 2], abs(x[i]));
  return bit_cast<u32>(maximum(largest[0], largest[1]));
}

// These two cover the values of `kLanes` neighbouring lanes. The first is 1 / sqrt(mean(x^2) + eps).
template <int kLanes, int kCount>
SGLK_DEVICE float inverse_rms(const Floats<kCount>& x, float eps) {
  return fast_rsqrt(fma(wave_reduce<kLanes>(sum_of_squares(x), Sum{}), 1.0F / (kLanes * kCount), eps));
}

template <int kLanes, int kCount>
SGLK_DEVICE float max_abs(const Floats<kCount>& x) {
  return bit_cast<float>(wave_reduce<kLanes>(max_abs_bits(x), Maximum{}));
}

}  // namespace sglk
