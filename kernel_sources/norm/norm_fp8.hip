// The norm, quantized to FP8 with a static scale, one for the row, or one for each 128 columns.
//
// The norm is s * weight times a factor that the whole row shares. So its maxima come from s * weight, while
// the squares are being summed, and the workgroup needs only one barrier.
#include "kernel_sources/common/quantize.h"
#include "kernel_sources/norm/norm_input.h"

namespace sglk {

template <class T, int kRuns, bool kAligned, bool kWide>
SGLK_DEVICE void rms_norm_fp8(const NormArgs& args) {
  using Tile = RowTile<kRuns, kAligned, kWide>;
  const typename Tile::Group group(args.grid);
  const Tile tile(group, args.width);
  const Fp8Output& out = args.fp8;
  // From an address that does not look uniform: a value bound for an SGPR would be waited for at once.
  const float static_scale =
      out.scaling == Scaling::kStatic ? load(offset_by(out.scales.at<float>(0, 0), opaque(0U))) : 0.0F;
  const NormInput<T, Tile> input(args, tile);

  const float squares = group.begin_reduce(tile.lane_sum_of_squares(input.sum), Sum{});
  const auto finish_inverse_rms = [&] {
    group.barrier();
    return inverse_rms(args, group.end_reduce(squares, Sum{}));
  };
  const auto store_codes = [&](const auto& values, const auto& factors, bool is_scaled) {
    tile.store(out.codes + u64{group.row} * args.width,
               fp8_at_usual_limit(values, factors, out.encoding.format, is_scaled));
  };

  if (out.scaling == Scaling::kStatic) {
    // Kept finite under a tiny scale, or a zero would become NaN.
    const float factor =
        clamp_keeping_nan(reciprocal_of_scale(static_scale) * finish_inverse_rms(), 0x1p126F);
    store_codes(input.sum * input.weight(), factor, false);
  } else if (out.scaling == Scaling::kPerRow) {
    const auto weighted = input.sum * input.weight();
    const u32 largest = group.begin_reduce(tile.lane_max_abs_bits(weighted), Maximum{});
    const float factor = finish_inverse_rms();
    const float scale = scale_for(bit_cast<float>(group.end_reduce(largest, Maximum{})) * factor, out);
    store_codes(weighted, factor * fast_reciprocal(scale), true);
    if (group.lane == 0 && !group.is_spare) store(out.scales.at<float>(group.row, 0), scale);
  } else {
    // 128 columns are a piece from each of kLanes neighbours.
    constexpr int kLanes = kAligned ? kGroupColumns / kRunLength : Tile::kStep;
    constexpr int kPiece = kGroupColumns / kLanes, kPieces = Tile::kSize / kPiece;
    const auto weighted = input.sum * input.weight();
    const auto maxima =
        map([](const Floats<kPiece>& piece) { return max_abs<kLanes>(piece); }, split<kPieces>(weighted));
    const float factor = finish_inverse_rms();
    const auto scales = map([&](float largest) { return scale_for(largest * factor, out); }, maxima);
    const auto factors_of = [=](float scale) { return splat<kPiece>(factor * fast_reciprocal(scale)); };
    store_codes(weighted, join(map(factors_of, scales)), true);
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      if (group.lane % kLanes == 0 && tile.writes(i * kPiece))
        store(out.scales.at<float>(group.row, tile.column(i * kPiece) / kGroupColumns), scales[i]);
    }
  }
}

}  // namespace sglk
