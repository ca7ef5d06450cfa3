// A wave's registers for one chunk of one tile of a weight, and what turns its products into true sums.
#pragma once

#include "kernel_sources/linear/formats.h"

namespace sglk {

template <class T, WeightFormat kFormat>
struct Chunk {
  using Codec = Format<T, kFormat>;
  using Steps = Pack<typename Codec::Code, kChunkSteps>;
  static constexpr int kGroups = groups_in_chunk(kFormat), kGroupSteps = kChunkSteps / kGroups;

  // An offset adds itself times the sum of a group's inputs, which is their product with `summing_run`. Where
  // all rows have the same offset, that product includes it, and a group's sums can start from there.
  static constexpr bool kHasOffset = is_int4(kFormat),
                        kSharesOffset = kFormat == WeightFormat::kFineSymmetric;

  static SGLK_DEVICE Run summing_run() {
    static_assert(kInt4Base + kSymmetricZero == 24);
    constexpr u32 kOnes = kIsSame<T, F16> ? 0x3C003C00 : 0x3F803F80,
                  kMinus24s = kIsSame<T, F16> ? 0xCE00CE00 : 0xC1C0C1C0;
    return bit_cast<Run>(splat<4>(kSharesOffset ? kMinus24s : kOnes));
  }

  SGLK_DEVICE tile::Fragment<> fragment(int step) const { return map(Codec::widen, codes_of(step)); }
  SGLK_DEVICE tile::Operand<> operand(int step) const {
    return map(Codec::widen, tile::to_operand(codes_of(step)));
  }

  // `sums` are of the widened codes. `Unit::own(e)` is the lane's row that sum `e` belongs to.
  template <class Unit, class Sums>
  SGLK_DEVICE void add_group(Sums& totals, int group, const Sums& sums, const Sums& input_sums) const {
#pragma unroll
    for (int e = 0; e < Sums::kSize; ++e) {
      const Scaling scaling = Codec::scaling(scales[Unit::own(e)], group);
      const float sum = kHasOffset && !kSharesOffset ? fma(scaling.offset, input_sums[e], sums[e]) : sums[e];
      totals[e] = fma(scaling.scale, sum, totals[e]);
    }
  }

  SGLK_DEVICE auto codes_of(int step) const {
    return map([&](const Steps& steps) { return steps[step]; }, codes);
  }

  tile::Fragment<Steps> codes;
  typename Codec::Scales scales[tile::kOwnXs];
};

}  // namespace sglk
