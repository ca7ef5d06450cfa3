// A product for tens of rows. Each wave takes a pair of tiles, and all share one copy of the inputs in LDS.
// While a chunk is multiplied, the next one's weights and inputs are on their way.
#include "kernel_sources/linear/readers.h"
#include "kernel_sources/linear/share.h"
#include "kernel_sources/linear/stage.h"
#include "kernel_sources/linear/units.h"

namespace sglk {

template <class T, WeightFormat kFormat, int kRows, int kWaves>
class StagedProduct {
  static constexpr int kRowTiles = kRows / tile::kSide;
  using Unit = MatrixProducts<T, tile::kSide>;
  using Loaded = Chunk<T, kFormat>;
  using Inputs = Stage<T, Loaded, kRowTiles, kWaves>;
  using Weights = Pack<Loaded, 2>;
  using PairSums = Pack<tile::Sums<>, 2>;
  using Totals = Pack<PairSums, kRowTiles>;

 public:
  union Lds {
    Inputs stages[2];
    alignas(kPackBytes) float totals[kWaves][tile::kSide][sums_pitch(2)];
  };

  SGLK_DEVICE StagedProduct(const ProductArgs& args, const Share& share, Lds& lds)
      : args_(args), share_(share), lds_(lds) {
#pragma unroll
    for (int t = 0; t < 2; ++t) tiles_[t] = {args.weight, share.tile(2 * wave_index() + t)};
#pragma unroll
    for (int r = 0; r < tile::kFragmentRuns; ++r) {
      const u32 row = Inputs::row_tile() * tile::kSide + tile::fragment_row(r);
      inputs_[r] = {args, share.input_offset(row), tile::fragment_quarter(r)};
    }
  }

  SGLK_DEVICE void run(u32 first, u32 stride) {
    // Two sets of registers take turns, like the stages, so that no weights are copied.
    Weights even, odd{};
    typename Inputs::Part inputs;
    load(first, even, inputs);
    Totals totals = splat<kRowTiles>(args_.bias && first == 0 ? biases() : PairSums{});
    u32 next = first;
#pragma unroll 1
    while (add_chunk(totals, lds_.stages[0], inputs, even, odd, next += stride) &&
           add_chunk(totals, lds_.stages[1], inputs, odd, even, next += stride)) {
    }
    const auto out_rows = tile::generate<kRowTiles>([&](int m) { return out_row(m); });
    lds_barrier();
#pragma unroll
    for (int m = 0; m < kRowTiles; ++m) write(totals[m], out_rows[m], u64{first} * args_.rows);
  }

 private:
  // Returns whether there is a chunk `next`. If so, it is on its way to `inputs` and `next_weights`.
  SGLK_DEVICE bool add_chunk(Totals& totals, Inputs& stage, typename Inputs::Part& inputs,
                             const Weights& weights, Weights& next_weights, u32 next) const {
    const bool has_next = next < args_.weight.chunks();
    stage.put(inputs);
    if (has_next) load(next, next_weights, inputs);
    lds_barrier();
#pragma unroll
    for (int group = 0; group < Loaded::kGroups; ++group) add_group(totals, weights, stage, group);
    return has_next;
  }

  // Loads arrive in order, so the wait for the inputs covers the weights. A later wait for those would also
  // be for the next chunk.
  SGLK_DEVICE void load(u32 chunk, Weights& weights, typename Inputs::Part& inputs) const {
    weights = map([&](const auto& tile) { return tile.load(chunk); }, tiles_);
    issue_loads();
    inputs = tile::generate<Inputs::kWaveSteps>([&](int i) {
      return map([&](const auto& run) { return run.load(chunk, Inputs::first_step() + i); }, inputs_);
    });
  }

  SGLK_DEVICE PairSums biases() const {
    return tile::generate<2>([&](int t) {
      const auto bits = share_.load_bias<T>(2 * wave_index() + t);
      return tile::generate<tile::kSums>(
          [&](int e) { return widen(T{static_cast<u16>(bits[Unit::own(e)])}); });
    });
  }

  static SGLK_DEVICE void add_group(Totals& totals, const Weights& weights, const Inputs& stage, int group) {
    Totals sums{};
#pragma unroll
    for (int i = 0; i < Loaded::kGroupSteps; ++i) {
      const int step = group * Loaded::kGroupSteps + i;
      const tile::Operand<> lower = weights[0].operand(step), upper = weights[1].operand(step);
#pragma unroll
      for (int m = 0; m < kRowTiles; ++m) {
        const tile::Operand<> inputs = tile::operand_at(stage.runs[m][step]);
        if constexpr (Loaded::kSharesOffset) sums[m] = splat<2>(stage.sums_of(m, group));
        sums[m][0] = tile::multiply<T>(lower, inputs, sums[m][0]);
        tile::settle(sums[m][0]);
        tile::multiply_in_turn<T>(m, upper, inputs, sums[m][1]);
      }
    }
#pragma unroll
    for (int m = 0; m < kRowTiles; ++m) {
      const tile::Sums<> input_sums = stage.sums_of(m, group);
#pragma unroll
      for (int t = 0; t < 2; ++t) {
        weights[t].template add_group<Unit>(totals[m][t], group, sums[m][t], input_sums);
        tile::settle(totals[m][t]);  // or every group's sums would be kept to the end
      }
    }
  }

  // In the end a lane has neighbouring outputs of one row of each tile of rows.
  static constexpr u32 kWidth = kPackBytes / sizeof(T), kRowLanes = kTileOutputs / kWidth;

  SGLK_DEVICE u32 out_row(int row_tile) const {
    const u32 in_tile = fresh_lane_index() / kRowLanes, row = row_tile * tile::kSide + in_tile;
    return in_tile < tile::kSide && row < args_.block_rows ? share_.out_row(row) : args_.rows;
  }

  SGLK_DEVICE void write(const PairSums& totals, u32 out_row, u64 first_of_part) {
    const u32 lane = fresh_lane_index(), run = lane % kRowLanes;
    auto& own = lds_.totals[wave_index()];
    wave_barrier();
#pragma unroll
    for (int e = 0; e < tile::kSums; ++e) {
#pragma unroll
      for (int t = 0; t < 2; ++t)
        own[tile::y_of_sum(e, lane)][t * kTileOutputs + tile::fragment_row(Unit::own(e), lane)] =
            totals[t][e];
    }
    wave_barrier();
    if (out_row >= args_.rows) return;
    const auto* sums = reinterpret_cast<const Floats<kWidth>*>(own[lane / kRowLanes]);
    share_.write<T>(first_of_part + out_row, wave_index() * kTileOutputs + run * kWidth, sums[run],
                    sums[kRowLanes + run]);
  }

  const ProductArgs& args_;
  const Share& share_;
  Lds& lds_;
  Pack<TileReader<T, kFormat>, 2> tiles_;
  tile::Fragment<InputReader<kFormat>> inputs_;
};

// Workgroups that share the chunks lie along the grid's y, and each writes a whole matrix of partial sums.
template <class T, WeightFormat kFormat, int kRows, int kTiles>
SGLK_DEVICE void staged_product(const ProductArgs& args) {
  constexpr int kWaves = kTiles / 2;
  using Product = StagedProduct<T, kFormat, kRows, kWaves>;
  SGLK_SHARED typename Product::Lds lds;
  const Share share(args, kWaves, 0);
  if (share.is_spare) return;
  Product(args, share, lds).run(block_index_y() % args.sharers, args.sharers.value());
}

}  // namespace sglk
