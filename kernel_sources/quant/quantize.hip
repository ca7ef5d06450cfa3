// Quantizes rows to FP8: of the input itself or, if kGated, of silu(gate) * value. A row that fits in
// registers is read once.
#include "kernel_sources/common/quantize.h"
#include "kernel_sources/common/row_tile.h"
#include "kernel_sources/quant/quant_args.h"

namespace sglk {

// A tile's loads, which are in flight until `values` is called.
template <class T, class Tile, bool kGated>
class TileInput {
 public:
  SGLK_DEVICE TileInput(const QuantArgs& args, const Tile& tile, const T* row)
      : x_(tile.load(row)), format_(args.format) {
    if constexpr (kGated) values_ = tile.load(row + args.value_offset);
    issue_loads();
  }

  SGLK_DEVICE typename Tile::Values values() const {
    const auto x = widen(x_, format_);
    if constexpr (kGated) return map([](float gate) { return silu(gate); }, x) * widen(values_, format_);
    return x;
  }

 private:
  typename Tile::template Loaded<T> x_, values_;
  FloatFormat format_;
};

// Every 32 lanes read all the partial maxima.
SGLK_DEVICE float scale_of_tensor(const QuantArgs& args) {
  Pack<Pack<u32>, 2> maxima;
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const u32 pack = minimum(32 * i + thread_index() % 32, args.partial_packs - 1);
    maxima[i] = load_pack<kMaximaPerPack>(offset_by(args.partial_maxima, pack * kMaximaPerPack));
  }
  return scale_for(bit_cast<float>(wave_reduce<32>(fold(join(maxima), Maximum{}), Maximum{})), args.out);
}

// With a static scale, or that of the whole tensor.
template <class T, class Tile, bool kGated>
SGLK_DEVICE void quantize_by_shared_scale(const QuantArgs& args) {
  const typename Tile::Group group(args.grid);
  const Tile tile(group, args.width);
  const TileInput<T, Tile, kGated> input(args, tile, args.input.at<T>(group.row, 0));
  float* const stored_scale = args.out.scales.at<float>(0, 0);
  const bool is_static = kGated || args.out.scaling == Scaling::kStatic;
  const float scale = is_static ? load_constant(stored_scale) : scale_of_tensor(args);
  issue_loads();
  tile.store(args.out.codes + u64{group.row} * args.width,
             fp8_at_usual_limit(input.values(), reciprocal_of_scale(scale), args.out.encoding.format, false));
  if (!is_static && group.row == 0 && group.lane == 0) store(stored_scale, scale);
}

// A row with a scale of its own.
template <class T, class Tile, bool kGated>
class ScaledRow {
 public:
  SGLK_DEVICE explicit ScaledRow(const QuantArgs& args)
      : args_(args), group_(args.grid), index_(group_.index(args.inner)) {}

  SGLK_DEVICE void quantize_in_registers() const {
    const auto x = values_from(0);
    const float scale = scale_from(max_abs_bits(x));
    store_from(0, x, scale);
    store_scale(scale);
  }

  // For a row wider than the tile. The last tile starts early if it would be too short.
  SGLK_DEVICE void quantize_in_two_passes() const {
    const u32 step = group_.lanes * Tile::kSize, last = args_.width - Tile::kSpan;
    u32 largest = 0;
#pragma unroll 1
    for (u32 first = 0; first < args_.width; first += step)
      largest = maximum(largest, max_abs_bits(values_from(minimum(first, last))));
    const float scale = scale_from(largest);
    store_scale(scale);
#pragma unroll 1
    for (u32 first = 0; first < args_.width; first += step)
      store_from(minimum(first, last), values_from(minimum(first, last)), scale);
  }

 private:
  SGLK_DEVICE typename Tile::Values values_from(u32 first) const {
    const T* const row = args_.input.at<T>(index_.outer, index_.inner);
    return TileInput<T, Tile, kGated>(args_, Tile(group_, args_.width - first), row + first).values();
  }

  SGLK_DEVICE float scale_from(u32 lane_max_abs_bits) const {
    const auto largest = bit_cast<float>(row_reduce(group_, lane_max_abs_bits, Maximum{}));
    const bool rounds_up = !kGated && args_.out.scaling == Scaling::kPowerOfTwoPerRow;
    return rounds_up ? power_of_two_scale_for(largest, args_.out) : scale_for(largest, args_.out);
  }

  SGLK_DEVICE void store_from(u32 first, const typename Tile::Values& x, float scale) const {
    const Fp8Encoding encoding = args_.out.encoding;
    u8* const codes = args_.out.codes + u64{index_.outer * args_.inner.value() + index_.inner} * args_.width;
    const Tile tile(group_, args_.width - first);
    if constexpr (Tile::kStep > 1 && !kGated) {  // the host sends any unusual limit to the unaligned variants
      tile.store(codes + first, quantized(x, scale, encoding));
    } else {
      tile.store(codes + first, fp8_at_usual_limit(x, fast_reciprocal(scale), encoding.format, true));
    }
  }

  SGLK_DEVICE void store_scale(float scale) const {
    if (group_.lane == 0 && !group_.is_spare)
      store(args_.out.scales.at<float>(index_.outer, index_.inner), scale);
  }

  const QuantArgs& args_;
  typename Tile::Group group_;
  RowIndex index_;
};

template <class T, int kRuns, bool kAligned, bool kWide, bool kGated>
SGLK_DEVICE void quantize_rows(const QuantArgs& args) {
  using Tile = RowTile<kRuns, kAligned, kWide>;
  const ScaledRow<T, Tile, kGated> row(args);
  if constexpr (!kWide) {
    if (shares_one_scale(args.out.scaling)) return quantize_by_shared_scale<T, Tile, kGated>(args);
  } else if constexpr (kRuns == kMaxRuns) {
    if (args.width > kMaxRowLanes * Tile::kSize) return row.quantize_in_two_passes();
  }
  row.quantize_in_registers();
}

}  // namespace sglk
