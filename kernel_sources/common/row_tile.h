// One lane's part of a row of run-time width, held in registers: `kRuns` runs of 8 elements. If `kWide`, the
// row has a workgroup to itself.
//
// Lanes take turns along the row. If `kAligned`, the row is whole runs and starts on a 16-byte boundary, and
// a run is 8 neighbours in one access. Otherwise elements move singly, and kStep lanes interleave their runs.
//
// Runs that would pass the end of the row move back until they fit, so that no branch separates the loads.
// They then repeat other lanes' columns. Only a narrow, unaligned row may be too short for that: it is padded
// with zeros.
#pragma once

#include "kernel_sources/common/any_float.h"
#include "kernel_sources/common/row.h"

namespace sglk {

// A 16-bit element in a register of its own. Packing two would wait for their loads.
template <class T>
struct LooseHalf {
  u32 bits;
};

template <class T>
SGLK_DEVICE float widen(LooseHalf<T> x) {
  return widen(T{static_cast<u16>(x.bits)});
}

template <int kCount>
SGLK_DEVICE Floats<kCount> widen(const Pack<LooseHalf<AnyHalf>, kCount>& x, FloatFormat format) {
  return with_known_type<AnyHalf>(
      format, [&](auto type) { return widen(bit_cast<Pack<LooseHalf<decltype(type)>, kCount>>(x)); });
}

// Elements kept as 32-bit words. Given 16-bit ones, the compiler unpacks each load before it issues the next.
template <class T, int kCount>
struct AsWords {
  Pack<u32, kCount * sizeof(T) / sizeof(u32)> words;
};

template <class T, int kCount>
SGLK_DEVICE Floats<kCount> widen(const AsWords<T, kCount>& x) {
  return widen(bit_cast<Pack<T, kCount>>(x));
}

template <int kRuns, bool kAligned, bool kWide>
class RowTile {
 public:
  static constexpr int kSize = kRuns * kRunLength;
  static constexpr int kStep = kAligned ? 1 : interleaved_lanes(kWide);
  static constexpr u32 kSpan = kStep * kRunLength;  // the columns under one run of kStep lanes
  static constexpr bool kIsPadded = !kAligned && !kWide;
  // Whether several lanes store the same column. They must then have read it before any of them writes it.
  static constexpr bool kStoresRepeats = !kAligned && kWide;
  using Group = RowGroup<kWide ? kWholeWorkgroup : kRunTimeLanes>;
  using Values = Floats<kSize>;
  template <class T>
  using Loaded =
      Conditional<kAligned, AsWords<T, kSize>, Pack<Conditional<sizeof(T) == 2, LooseHalf<T>, T>, kSize>>;

  SGLK_DEVICE RowTile(const Group& group, u32 width) : group_(group), width_(width) {}

  SGLK_DEVICE const Group& group() const { return group_; }

  // The column of one of this lane's kSize elements.
  SGLK_DEVICE u32 column(int element) const {
    const u32 start = start_of(element / kRunLength);
    return (kIsPadded ? start : minimum(start, width_ - kSpan)) + group_.lane % kStep +
           element % kRunLength * kStep;
  }

  SGLK_DEVICE bool writes(int element) const {
    return (kIsPadded ? column(element) < width_ : exists(element / kRunLength)) && !group_.is_spare;
  }

  template <class T>
  SGLK_DEVICE Loaded<T> load(const T* row) const {
    if constexpr (kAligned) {
      constexpr int kWords = kRunLength * sizeof(T) / sizeof(u32);
      Pack<Pack<u32, kWords>, kRuns> runs;
#pragma unroll
      for (int run = 0; run < kRuns; ++run)
        runs[run] = load_pack<kWords>(reinterpret_cast<const u32*>(start_in(row, run)));
      return {join(runs)};
    } else {
      Loaded<T> elements{};
#pragma unroll
      for (int run = 0; run < kRuns; ++run) {
        const T* const first = start_in(row, run);
#pragma unroll
        for (int i = 0; i < kRunLength; ++i) {
          if (!kIsPadded || i * kStep < room(run))
            elements[run * kRunLength + i] = load_element(first + i * kStep);
        }
      }
      return elements;
    }
  }

  template <class T>
  SGLK_DEVICE void store(T* row, const Pack<T, kSize>& values) const {
    const auto runs = split<kRuns>(values);
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      T* const first = start_in(row, run);
      if (!exists(run) || group_.is_spare) continue;
      if constexpr (kAligned) {
        store_pack(first, runs[run]);
      } else {
#pragma unroll
        for (int i = 0; i < kRunLength; ++i) {
          if (!kIsPadded || i * kStep < room(run)) sglk::store(first + i * kStep, runs[run][i]);
        }
      }
    }
  }

  // These two reduce this lane's elements, in an order that depends only on the layout. `x` must be zero
  // wherever `load` padded with zeros.
  SGLK_DEVICE float lane_sum_of_squares(Values x) const {
#pragma unroll
    for (int i = 0; kStoresRepeats && i < kSize; ++i)
      x[i] = column(i) < start_of(i / kRunLength) ? 0.0F : x[i];
    return fold(of_own_runs(x, [](const Run& run) { return sum_of_squares(run); }), Sum{});
  }

  SGLK_DEVICE u32 lane_max_abs_bits(const Values& x) const {
    return fold(of_own_runs(x, [](const Run& run) { return max_abs_bits(run); }), Maximum{});
  }

 private:
  using Run = Floats<kRunLength>;

  SGLK_DEVICE u32 start_of(int run) const {
    return (run * group_.lanes + group_.lane / kStep * kStep) * kRunLength;
  }

  SGLK_DEVICE bool exists(int run) const { return start_of(run) < width_; }

  SGLK_DEVICE i32 room(int run) const { return width_ - column(run * kRunLength); }

  template <class T>
  SGLK_DEVICE T* start_in(T* row, int run) const {
    return offset_by(row, column(run * kRunLength));
  }

  template <class T>
  static SGLK_DEVICE auto load_element(const T* address) {
    if constexpr (sizeof(T) == 2)
      return LooseHalf<T>{sglk::load(address).bits};
    else
      return sglk::load(address);
  }

  // An aligned run past the end counts as zero: its owner may have overwritten it before this lane read it.
  template <class OfRun>
  SGLK_DEVICE auto of_own_runs(const Values& x, OfRun of_run) const {
    auto results = map(of_run, split<kRuns>(x));
#pragma unroll
    for (int run = 0; kAligned && run < kRuns; ++run) {
      const auto result = opaque(results[run]);  // or its arithmetic moves into a branch
      results[run] = exists(run) ? result : 0;
    }
    return results;
  }

  const Group& group_;
  u32 width_;
};

}  // namespace sglk
