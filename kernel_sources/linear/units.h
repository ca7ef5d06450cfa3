// Two ways to multiply one step of a tile by `kRows` rows of inputs. Each says which runs of the inputs a
// lane needs, and whose sums it gets.
#pragma once

#include "kernel_sources/common/math.h"
#include "kernel_sources/common/tile.h"

namespace sglk {

template <class T, int kRows>
struct MatrixProducts {
  using Weights = tile::Operand<>;
  using Inputs = tile::Operand<kRows>;
  using Sums = tile::Sums<kRows>;

  static SGLK_DEVICE u32 input_row(int r) { return tile::fragment_row(r); }
  static SGLK_DEVICE u32 input_quarter(int r) { return tile::operand_quarter(r); }
  static SGLK_DEVICE constexpr int own(int e) { return tile::own_x_of_sum(e); }
  static SGLK_DEVICE u32 row(int e) { return tile::y_of_sum(e); }

  template <class Chunk>
  static SGLK_DEVICE Weights weights(const Chunk& chunk, int step) {
    return chunk.operand(step);
  }
  static SGLK_DEVICE Sums multiply(const Weights& weights, const Inputs& inputs, const Sums& sums) {
    return tile::multiply<T>(weights, inputs, sums);
  }
  static SGLK_DEVICE Sums finish(Sums sums) {
    tile::settle(sums);
    return sums;
  }
};

// A lane multiplies its own runs of the weights by every row, and lanes add up only at the end.
template <class T, int kRows>
struct DotProducts {
  static constexpr int kOwn = tile::kOwnXs, kQuarters = tile::kFragmentRuns / kOwn;
  using Weights = tile::Fragment<>;
  using Inputs = Pack<tile::Run, kRows * kQuarters>;
  using Sums = Floats<kRows * kOwn>;

  static SGLK_DEVICE u32 input_row(int r) { return r / kQuarters; }
  static SGLK_DEVICE u32 input_quarter(int r) { return tile::fragment_quarter(r % kQuarters); }
  static SGLK_DEVICE constexpr int own(int e) { return e % kOwn; }
  static SGLK_DEVICE u32 row(int e) { return e / kOwn; }

  template <class Chunk>
  static SGLK_DEVICE Weights weights(const Chunk& chunk, int step) {
    return chunk.fragment(step);
  }
  static SGLK_DEVICE Sums multiply(const Weights& weights, const Inputs& inputs, Sums sums) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
#pragma unroll
      for (int r = 0; r < Weights::kSize; ++r) {
        float& sum = sums[row * kOwn + tile::own_x_of_run(r)];
        sum = tile::dot<T>(weights[r], inputs[row * kQuarters + r % kQuarters], sum);
      }
    }
    // Without a dot product for T the inputs are widened, and LLVM would widen every step's at once. gfx1030,
    // which lacks only bfloat16's, spills less without this.
    constexpr bool kIsWidened = !kHasF16Dot || (!kIsSame<T, F16> && !kHasBf16Dot && kWaveSize == 64);
    if constexpr (kIsWidened) sums = map([](float sum) { return opaque(sum); }, sums);
    return sums;
  }
  static SGLK_DEVICE Sums finish(const Sums& sums) {
    return map([](float sum) { return tile::reduce_row(sum, Sum{}); }, sums);
  }
};

}  // namespace sglk
