// One chunk of a workgroup's inputs, in LDS. Each of its waves brings a few steps of one tile of rows.
#pragma once

#include "kernel_sources/common/block.h"
#include "kernel_sources/linear/chunk.h"

namespace sglk {

template <class T, class Loaded, int kRowTiles, int kWaves>
struct Stage {
  static constexpr int kRowTileWaves = kWaves / kRowTiles, kWaveSteps = kChunkSteps / kRowTileWaves;
  using Part = Pack<tile::Fragment<>, kWaveSteps>;

  // Rows are summed over as many steps as both a wave and a group have.
  static constexpr int kSummedSteps = kWaveSteps < Loaded::kGroupSteps ? kWaveSteps : Loaded::kGroupSteps;

  static SGLK_DEVICE u32 row_tile() { return wave_index() / kRowTileWaves; }
  static SGLK_DEVICE u32 first_step() { return wave_index() % kRowTileWaves * kWaveSteps; }

  SGLK_DEVICE void put(const Part& part) {
#pragma unroll
    for (int i = 0; i < kWaveSteps; ++i) tile::put_fragment(runs[row_tile()][first_step() + i], part[i]);
    if constexpr (Loaded::kHasOffset) {
#pragma unroll
      for (int first = 0; first < kWaveSteps; first += kSummedSteps) put_sums(part, first);
    }
  }

  SGLK_DEVICE void put_sums(const Part& part, int first) {
    tile::Sums<> of_rows{};
#pragma unroll
    for (int i = first; i < first + kSummedSteps; ++i)
      of_rows = tile::multiply<T>(splat<tile::kOperandRuns>(Loaded::summing_run()), tile::to_operand(part[i]),
                                  of_rows);
    tile::settle(of_rows);
    if (tile::fragment_row(0) != 0) return;  // every row of X has the same
#pragma unroll
    for (int e = 0; e < tile::kSums; ++e) {
      if (tile::own_x_of_sum(e) == 0)
        sums[row_tile()][(first_step() + first) / kSummedSteps][tile::y_of_sum(e)] = of_rows[e];
    }
  }

  SGLK_DEVICE tile::Sums<> sums_of(int row_tile, int group) const {
    constexpr int kParts = Loaded::kGroupSteps / kSummedSteps;
    if constexpr (!Loaded::kHasOffset) return {};
    return tile::generate<tile::kSums>([&](int e) {
      const auto part = [&](int i) { return sums[row_tile][group * kParts + i][tile::y_of_sum(e)]; };
      return fold(tile::generate<kParts>(part), Sum{});
    });
  }

  Run runs[kRowTiles][kChunkSteps][tile::kSide * tile::kQuarters];
  alignas(kPackBytes) float sums[kRowTiles][kChunkSteps / kSummedSteps][tile::kSide];
};

}  // namespace sglk
