// out = s / sqrt(mean(s^2) + eps) * (weight + offset), where s = input + residual is also stored.
#include "kernel_sources/norm/norm_input.h"

namespace sglk {

template <class T, int kRuns, bool kAligned, bool kWide>
SGLK_DEVICE void rms_norm(const NormArgs& args) {
  using Tile = RowTile<kRuns, kAligned, kWide>;
  const typename Tile::Group group(args.grid);
  const Tile tile(group, args.width);
  const NormInput<T, Tile> input(args, tile);

  const float factor = inverse_rms(args, row_reduce(group, tile.lane_sum_of_squares(input.sum), Sum{}));
  const auto [outer, inner] = group.index(args.inner);
  tile.store(args.out.at<T>(outer, inner),
             narrow<T>(input.sum * factor * (input.weight() + args.weight_offset), args.format));
}

}  // namespace sglk
