// A wave's running softmax for one tile of rows, and its weighted sums of `kTiles` tiles of the values'
// columns.
#pragma once

#include "kernel_sources/attention/norm.h"
#include "kernel_sources/attention/stage.h"
#include "kernel_sources/attention/visibility.h"

namespace sglk {

// Without a conversion to bfloat16, ties round up, which takes a fifth of the instructions. A NaN may be lost
// here, but not from the total.
template <class T>
SGLK_DEVICE Pack<T> narrow_weights(const Floats<tile::kRunValues>& weights) {
  if constexpr (kIsSame<T, BF16> && !kHasBf16Conversion) {
    const auto round = [](const Floats<2>& pair) {
      return high_halves(bit_cast<u32>(pair[0]) + 0x8000, bit_cast<u32>(pair[1]) + 0x8000);
    };
    return bit_cast<Pack<T>>(map(round, split<tile::kRunValues / 2>(weights)));
  } else {
    return narrow<T>(weights);
  }
}

template <class Shape, int kTiles>
class WeightedSums {
  using T = typename Shape::T;
  using OwnFloats = Floats<tile::kOwnXs>;

  // Weights are this many powers of two larger, so that small ones are not subnormal in float16.
  static constexpr int kLift = kIsSame<T, F16> ? 14 : 0;

 public:
  SGLK_DEVICE void add(const Scores<Shape::kKeySteps>& scores, const StagedValues<Shape>& values,
                       u32 first_tile) {
    auto peaks = splat<tile::kOwnXs>(-infinity());
#pragma unroll
    for (int step = 0; step < Shape::kKeySteps; ++step) {
#pragma unroll
      for (int r = 0; r < tile::kFragmentRuns; ++r) {
        float& peak = peaks[tile::own_x_of_run(r)];
        peak = maximum(peak, fold(scores[step][r], Maximum{}));
      }
    }
    // Once the first few stages have passed, a new peak is rare.
    bool is_higher = false;
#pragma unroll
    for (int own = 0; own < tile::kOwnXs; ++own) is_higher |= peaks[own] > norms_[own].peak;
    if (ballot(is_higher))
      scale(tile::generate<tile::kOwnXs>(
          [&](int own) { return norms_[own].raise_peak(tile::reduce_row(peaks[own], Maximum{})); }));

#pragma unroll
    for (int step = 0; step < Shape::kKeySteps; ++step) {
      const tile::Operand<> weights = tile::to_operand(tile::generate<tile::kFragmentRuns>(
          [&](int r) { return weigh(scores[step][r], norms_[tile::own_x_of_run(r)]); }));
#pragma unroll
      for (int t = 0; t < kTiles; ++t)
        tile::multiply_in_turn<T>(t, weights, values.operand(first_tile + t, step), sums_[t]);
    }
  }

  SGLK_DEVICE void scale(const OwnFloats& factors) {
#pragma unroll
    for (auto& sums : sums_)
      sums = sums * tile::generate<tile::kSums>([&](int e) { return factors[tile::own_x_of_sum(e)]; });
  }

  // `first_row` is the wave's.
  SGLK_DEVICE void write(const AttentionArgs& args, const Task& task, u32 first_row, u32 first_tile) {
    constexpr float kLowering = 1.0F / (1 << kLift);
    const Batch& batch = args.batch;
    const Output& output = args.output;
#pragma unroll
    for (auto& sums : sums_) tile::settle(sums);
#pragma unroll
    for (Norm& norm : norms_) norm.total = opaque(kLowering * tile::reduce_row(norm.total, Sum{}));

#pragma unroll
    for (int own = 0; own < tile::kOwnXs; ++own) {
      const u32 row = first_row + tile::fragment_row(own, fresh_lane_index());
      if (row >= task.request.tokens * batch.group.value()) continue;
      if (task.part == Task::kWhole) {
        const u32 head = task.head * batch.group.value() + row % batch.group;
        const float factor = kLowering * norms_[own].finish(output, head);
        auto* out = (T*)HeadRows(output.out, head).at(task.request.first.token + row / batch.group);
        for_each_run(own, first_tile, [&](u32 column, const auto& sums) {
          store_pack(out + column, narrow<T>(sums * factor));
        });
      } else {
        const u32 at = part_row(batch, output, task.part, task.head, row);
        store(offset_by(reinterpret_cast<Norm*>(output.part_norms), at), norms_[own]);
        for_each_run(own, first_tile, [&](u32 column, const auto& sums) {
          store_pack(offset_by(output.part_sums, at * Shape::kWidth + column), sums * kLowering);
        });
      }
    }
  }

 private:
  // A lane's total is of its own keys, until `write`.
  static SGLK_DEVICE Run weigh(const Floats<tile::kRunValues>& scores, Norm& norm) {
    auto exponents = scores + -norm.peak;
    if constexpr (kLift > 0) exponents = exponents + kLift;
    const auto weights = map(fast_exp2, exponents);
    norm.total += fold(weights, Sum{});
    return bit_cast<Run>(narrow_weights<T>(weights));
  }

  // Calls `visit(column, sums)` for the neighbouring columns that the lane has of its row `own`. Without
  // `opaque`, LLVM 23 copies them through scratch memory.
  template <class Visit>
  SGLK_DEVICE void for_each_run(int own, u32 first_tile, Visit visit) const {
    static_assert(kTiles <= Shape::kSpan);
    const u32 lane = fresh_lane_index();
#pragma unroll
    for (int e = 0; e < tile::kSums; ++e) {
      if (tile::own_x_of_sum(e) == own)
        visit(Shape::column_of(first_tile, tile::y_of_sum(e, lane)),
              tile::generate<kTiles>([&](int t) { return opaque(sums_[t][e]); }));
    }
  }

  Norm norms_[tile::kOwnXs];
  tile::Sums<> sums_[kTiles]{};
};

}  // namespace sglk
