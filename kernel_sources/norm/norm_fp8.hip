// The norm, quantised to FP8 with a static scale, one for the row, or one for each 128 columns.
//
// The norm is s * weight times a factor that the whole row shares. So its maxima come from s * weight, while
// the squares are being summed, and the workgroup meets only once.
#include "kernel_sources/common/quantize.h"
#include "kernel_sources/norm/norm_input.h"

namespace sglk {

template <class T, int kRuns, bool kAligned, bool kWide>
SGLK_DEVICE void rms_norm_fp8(const NormArgs& args) {
  using Tile = RowTile<kRuns, kAligned, kWide>;
  // 128 columns are a piece from each of kGroupLanes neighbours.
  constexpr int kGroupLanes = kAligned ? kGroupColumns / kRunLength : Tile::kStep;
  constexpr int kPiece = kGroupColumns / kGroupLanes, kPieces = Tile::kSize / kPiece;
  const typename Tile::Group group(args.grid);
  const Tile tile(group, args.width);
  const Fp8Output& out = args.fp8;

  float scale = out.scaling == Scaling::kStatic ? load(out.scales.at<float>(0, 0)) : 0.0F;
  const NormInput<T, Tile> input(args, tile);
  const float squares = group.begin_reduce(tile.lane_sum_of_squares(input.sum), Sum{});
  const auto weighted = input.sum * input.weight();

  Floats<Tile::kSize> factors;
  if (out.scaling == Scaling::kPerGroup) {
    const auto maxima = map([](const Floats<kPiece>& piece) { return max_abs<kGroupLanes>(piece); },
                            split<kPieces>(weighted));
    group.barrier();
    const float factor = inverse_rms(args, group.end_reduce(squares, Sum{}));
    Pack<Floats<kPiece>, kPieces> of_piece;
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      scale = scale_for(maxima[i] * factor, out);
      of_piece[i] = splat<kPiece>(factor * fast_reciprocal(scale));
      if (group.lane % kGroupLanes == 0 && tile.writes(i * kPiece))
        store(out.scales.at<float>(group.row, tile.column(i * kPiece) / kGroupColumns), scale);
    }
    factors = join(of_piece);
  } else {
    u32 largest = 0;
    if (out.scaling == Scaling::kPerRow)
      largest = group.begin_reduce(tile.lane_max_abs_bits(weighted), Maximum{});
    group.barrier();
    const float factor = inverse_rms(args, group.end_reduce(squares, Sum{}));
    if (out.scaling == Scaling::kPerRow) {
      scale = scale_for(bit_cast<float>(group.end_reduce(largest, Maximum{})) * factor, out);
      if (group.lane == 0 && !group.is_spare) store(out.scales.at<float>(group.row, 0), scale);
    }
    factors =
        splat<Tile::kSize>(minimum(factor * reciprocal_of_scale(scale), 0x1p126F));  // finite, so zeros stay
  }
  tile.store(out.codes + u64{group.row} * args.width,
             fp8_at_usual_limit(weighted, factors, out.encoding.format, out.scaling != Scaling::kStatic));
}

}  // namespace sglk
