// What both norms begin with: s = input + residual, which is also stored.
#pragma once

#include "kernel_sources/common/row_tile.h"
#include "kernel_sources/norm/norm_args.h"

namespace sglk {

template <class T, class Tile>
class NormInput {
 public:
  SGLK_DEVICE NormInput(const NormArgs& args, const Tile& tile) : args_(args), tile_(tile) {
    const auto [outer, inner] = tile.group().index(args.inner);
    const T* const residual_row = args.residual.at<T>(outer, inner);
    const Loaded input = tile.load(args.input.at<T>(outer, inner));
    Loaded residual;
    if (kHoldsResidual && args.residual.data) residual = tile.load(residual_row);
    if (kHoldsWeight) weight_ = load_weight();
    await_loads();

    sum = widen(input, args.format);
    if (!args.residual.data) return;
    sum = sum + widen(kHoldsResidual ? residual : tile.load(residual_row), args.format);
    if (Tile::kStoresRepeats) tile.group().barrier();
    tile.store(args.sum.at<T>(outer, inner), narrow<T>(sum, args.format));
  }

  SGLK_DEVICE auto weight() const { return widen(kHoldsWeight ? weight_ : load_weight(), args_.format); }

  typename Tile::Values sum;

 private:
  using Loaded = typename Tile::template Loaded<T>;

  // Whether there are enough registers to load these together with the input, and not after it.
  static constexpr bool kHoldsResidual = sizeof(Loaded) <= 4 * kPackBytes;
  static constexpr bool kHoldsWeight = Tile::kSize <= (Tile::kStep == 1 ? 2 : 1) * kRunLength;

  SGLK_DEVICE Loaded load_weight() const { return tile_.load(static_cast<const T*>(args_.weight)); }

  const NormArgs& args_;
  const Tile& tile_;
  Loaded weight_;
};

SGLK_DEVICE float inverse_rms(const NormArgs& args, float sum_of_squares) {
  return fast_rsqrt(fma(sum_of_squares, args.reciprocal_of_width, args.eps));
}

}  // namespace sglk
