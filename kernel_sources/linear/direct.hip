// A product for a few rows, where reading the weights is all the cost. Weights and inputs go from memory
// straight to registers. The waves of a workgroup share out the chunks of the same tiles, and add up in a
// fixed order.
#include "kernel_sources/common/block.h"
#include "kernel_sources/linear/readers.h"
#include "kernel_sources/linear/share.h"
#include "kernel_sources/linear/units.h"

namespace sglk {

template <class T, WeightFormat kFormat, class Unit, int kTiles>
class DirectProduct {
  using Loaded = Chunk<T, kFormat>;
  using Inputs = typename Unit::Inputs;
  using Sums = typename Unit::Sums;

 public:
  using Totals = Pack<Sums, kTiles>;

  SGLK_DEVICE DirectProduct(const ProductArgs& args, const Share& share) {
#pragma unroll
    for (int t = 0; t < kTiles; ++t) tiles_[t] = {args.weight, share.tile(t)};
#pragma unroll
    for (int r = 0; r < Inputs::kSize; ++r)
      inputs_[r] = {args, share.input_offset(Unit::input_row(r)), Unit::input_quarter(r)};
  }

  // Other waves hide the wait. Loading ahead would take the registers that let them be resident.
  SGLK_DEVICE void add_chunk(Totals& totals, u32 chunk) const {
    const auto weights = map([&](const auto& tile) { return tile.load(chunk); }, tiles_);
    issue_loads();
    const auto inputs = tile::generate<kChunkSteps>(
        [&](int step) { return map([&](const auto& run) { return run.load(chunk, step); }, inputs_); });
#pragma unroll
    for (int group = 0; group < Loaded::kGroups; ++group) {
      if (group == Loaded::kGroups / 2 && group > 0)
        scheduling_barrier();  // all groups' sums at once would spill
      add_group(totals, weights, inputs, group);
    }
  }

 private:
  static SGLK_DEVICE void add_group(Totals& totals, const Pack<Loaded, kTiles>& weights,
                                    const Pack<Inputs, kChunkSteps>& inputs, int group) {
    Totals sums{};
    Sums input_sums{};
#pragma unroll
    for (int i = 0; i < Loaded::kGroupSteps; ++i) {
      const int step = group * Loaded::kGroupSteps + i;
      if constexpr (Loaded::kHasOffset)
        input_sums =
            Unit::multiply(splat<Unit::Weights::kSize>(Loaded::summing_run()), inputs[step], input_sums);
      if constexpr (Loaded::kSharesOffset) sums = splat<kTiles>(input_sums);
#pragma unroll
      for (int t = 0; t < kTiles; ++t)
        sums[t] = Unit::multiply(Unit::weights(weights[t], step), inputs[step], sums[t]);
    }
#pragma unroll
    for (int t = 0; t < kTiles; ++t)
      weights[t].template add_group<Unit>(totals[t], group, sums[t], input_sums);
  }

  Pack<TileReader<T, kFormat>, kTiles> tiles_;
  Pack<InputReader<kFormat>, Inputs::kSize> inputs_;
};

// Each thread adds up one output of each half, over the waves.
template <class T, int kTiles>
SGLK_DEVICE void add_waves(const ProductArgs& args, const Share& share, const float* lds) {
  constexpr u32 kPitch = sums_pitch(kTiles), kColumns = kTiles / 2 * kTileOutputs;
  const u32 waves = args.sharers.value() * args.choices;
#pragma unroll 1
  for (u32 item = thread_index(); item < args.block_rows * kColumns; item += waves * kWaveSize) {
    const u32 row = item / kColumns, column = item % kColumns, out_row = share.out_row(row);
    const auto* pairs = reinterpret_cast<const Floats<2>*>(lds + row * kPitch) + column;
    Floats<2> sums{};
#pragma unroll 4
    for (u32 wave = 0; wave < waves; ++wave) sums = sums + pairs[wave * args.block_rows * (kPitch / 2)];
    if (out_row < args.rows) share.write<T, 1>(out_row, column, {sums[0]}, {sums[1]});
  }
}

template <class T, WeightFormat kFormat, class Unit, int kTiles>
SGLK_DEVICE void direct_product(const ProductArgs& args) {
  const u32 wave = wave_index(), first_chunk = wave % args.sharers;
  const Share share(args, kTiles / 2, wave / args.sharers);
  if (share.is_spare) return;

  using Product = DirectProduct<T, kFormat, Unit, kTiles>;
  typename Product::Totals totals{};
  Pack<Pack<u32, tile::kOwnXs>, kTiles> biases{};
  if (share.has_expert) {
    if (args.bias && first_chunk == 0)
      biases = tile::generate<kTiles>([&](int t) { return share.load_bias<T>(t); });
    const Product product(args, share);
#pragma unroll 1
    for (u32 chunk = first_chunk; chunk < args.weight.chunks(); chunk += args.sharers.value())
      product.add_chunk(totals, chunk);
  }
  totals = map(Unit::finish, totals);

  float* lds = dynamic_lds<float>();
  const float factor = share.has_expert ? share.factor : 0;
#pragma unroll
  for (int e = 0; e < Unit::Sums::kSize; ++e) {
    if (Unit::row(e) >= args.block_rows) continue;
    const int own = Unit::own(e);
    const auto result = [&](int t) {
      return (totals[t][e] + widen(T{static_cast<u16>(biases[t][own])})) * factor;
    };
    auto* pairs =
        reinterpret_cast<Floats<2>*>(lds + (wave * args.block_rows + Unit::row(e)) * sums_pitch(kTiles));
#pragma unroll
    for (int t = 0; t < kTiles; t += 2)
      pairs[t / 2 * kTileOutputs + tile::fragment_row(own)] = {result(t), result(t + 1)};
  }
  block_barrier();
  add_waves<T, kTiles>(args, share, lds);
}

template <class T, WeightFormat kFormat, int kRows>
SGLK_DEVICE void dot_product(const ProductArgs& args) {
  direct_product<T, kFormat, DotProducts<T, kRows>, 2>(args);
}

template <class T, WeightFormat kFormat, int kRows, int kTiles>
SGLK_DEVICE void matrix_product(const ProductArgs& args) {
  direct_product<T, kFormat, MatrixProducts<T, kRows>, kTiles>(args);
}

}  // namespace sglk
