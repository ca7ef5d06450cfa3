// Two ways for a workgroup's waves to get the products of their queries with a stage's keys. In both, each
// wave calls `put`, and after a barrier `get`.
#pragma once

#include "kernel_sources/attention/stage.h"

namespace sglk {

template <class Shape>
using Products = Pack<tile::Sums<>, Shape::kKeyTiles>;

// For one tile of rows. Keys go straight to the matrix unit, and waves pass the products through LDS. Each
// then takes some of the values' columns.
template <class Shape>
struct SharedProducts {
  static constexpr int kQuerySteps = Shape::kPieceSteps, kValueTiles = Shape::kValueTiles / Shape::kWaves;
  static constexpr int kQuads = tile::kSums / 4;
  using Queries = Pack<tile::Fragment<>, kQuerySteps>;

  static SGLK_DEVICE u32 row_tile() { return 0; }
  static SGLK_DEVICE u32 first_query_step() { return Shape::first_step(); }
  static SGLK_DEVICE u32 first_value_tile() { return wave_index() * kValueTiles; }

  template <class Keys>
  SGLK_DEVICE void put(const Queries& queries, const Keys& keys) {
    tile::Sums<> sums{};
#pragma unroll
    for (int step = 0; step < kQuerySteps; ++step)
      tile::multiply_in_turn<typename Shape::T>(step, tile::to_operand(queries[step]),
                                                tile::to_operand(keys.fragment(step)), sums);
#pragma unroll
    for (int i = 0; i < kQuads; ++i) of_wave[wave_index()][i][lane_index()] = split<kQuads>(sums)[i];
  }

  SGLK_DEVICE Products<Shape> get(const Queries& /*queries*/) const {
    return tile::generate<Shape::kKeyTiles>([&](int key_tile) {
      const auto of_piece = [&](int piece) {
        return join(tile::generate<kQuads>(
            [&](int i) { return of_wave[key_tile * Shape::kPieces + piece][i][lane_index()]; }));
      };
      return fold(tile::generate<Shape::kPieces>(of_piece), Sum{});
    });
  }

  Floats<4> of_wave[Shape::kWaves][kQuads][kWaveSize];
};

// For a tile of rows on each wave. They pass the keys through LDS.
template <class Shape>
struct SharedKeys {
  static_assert(Shape::kRowTiles == Shape::kWaves);
  static constexpr int kQuerySteps = Shape::kSteps, kValueTiles = Shape::kValueTiles;
  using Queries = Pack<tile::Fragment<>, kQuerySteps>;

  static SGLK_DEVICE u32 row_tile() { return wave_index(); }
  static SGLK_DEVICE u32 first_query_step() { return 0; }
  static SGLK_DEVICE u32 first_value_tile() { return 0; }

  template <class Keys>
  SGLK_DEVICE void put(const Queries& /*queries*/, const Keys& keys) {
#pragma unroll
    for (int step = 0; step < Shape::kPieceSteps; ++step)
      tile::put_fragment(runs[Shape::key_tile()][Shape::first_step() + step], keys.fragment(step));
  }

  SGLK_DEVICE Products<Shape> get(const Queries& queries) const {
    Products<Shape> sums{};
#pragma unroll
    for (int step = 0; step < kQuerySteps; ++step) {
      const tile::Operand<> query = tile::to_operand(queries[step]);
#pragma unroll
      for (int t = 0; t < Shape::kKeyTiles; ++t)
        tile::multiply_in_turn<typename Shape::T>(t, query, tile::operand_at(runs[t][step]), sums[t]);
    }
    return sums;
  }

  Run runs[Shape::kKeyTiles][Shape::kSteps][tile::kSide * tile::kQuarters];
};

}  // namespace sglk
