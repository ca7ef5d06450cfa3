// One stage of keys and values: which lane loads what, and how it becomes operands.
#pragma once

#include "kernel_sources/attention/attention_args.h"
#include "kernel_sources/common/block.h"
#include "kernel_sources/common/tile.h"

namespace sglk {

using tile::Run;

template <class Element, int kHeadWidth, int kRowTileCount, int kStageKeys>
struct AttentionShape {
  using T = Element;
  static constexpr int kWidth = kHeadWidth, kRowTiles = kRowTileCount, kKeys = kStageKeys;
  static constexpr int kWaves = attention_waves(kWidth, kRowTiles* tile::kSide),
                       kKeyTiles = kKeys / tile::kSide, kKeySteps = kKeys / tile::kDepth;

  // A wave loads one piece of the columns, of one tile of keys.
  static constexpr int kSteps = kWidth / tile::kDepth, kPieces = kWaves / kKeyTiles,
                       kPieceSteps = kSteps / kPieces;
  static SGLK_DEVICE u32 key_tile() { return wave_index() / kPieces; }
  static SGLK_DEVICE u32 first_step() { return wave_index() % kPieces * kPieceSteps; }

  // Neighbouring columns of the values go to the same row of neighbouring tiles, since one lane loads them.
  static constexpr int kValueTiles = kWidth / tile::kSide, kSpan = kValueTiles < 8 ? kValueTiles : 8;
  static SGLK_DEVICE u32 column_of(u32 value_tile, u32 row) {
    return (value_tile / kSpan * tile::kSide + row) * kSpan + value_tile % kSpan;
  }
};

// The rows of one head, in the cache or among the new tokens.
struct HeadRows {
  SGLK_DEVICE HeadRows(const Heads& heads, u32 head)
      : first(heads.data + head * heads.head_stride), stride(heads.row_stride) {}

  SGLK_DEVICE const u8* at(u32 row) const { return first + u64{row} * stride; }

  const u8* first;
  u32 stride;
};

// 16 bytes of a head, which are one run or two.
template <class T, bool kIsFp8>
struct Bytes {
  static constexpr int kRuns = kIsFp8 ? 2 : 1, kColumns = kRuns * tile::kRunValues;

  // The column at which a run of the keys, and so of the queries, begins.
  static SGLK_DEVICE u32 column_of(u32 step, u32 quarter) {
    return step / kRuns * kRuns * tile::kDepth + quarter * kColumns + step % kRuns * tile::kRunValues;
  }

  SGLK_DEVICE Run run(int i) const {
    if constexpr (kIsFp8) return tile::widen_fp8<T>(split<2>(words)[i]);
    return bit_cast<Run>(words);
  }

  Pack<u32> words;
};

// In both of these, `slots` is the row of key `lane_index() % 32` of the 32 among which the wave's own lie.

// The rows of a tile are ordered so that the keys' weights come out in the keys' own order.
template <class Shape, bool kIsFp8>
class LoadedKeys {
  using Load = Bytes<typename Shape::T, kIsFp8>;

 public:
  SGLK_DEVICE explicit LoadedKeys(u32 thread) : lane_(thread % kWaveSize) {}

  SGLK_DEVICE void load(const HeadRows& rows, u32 slots) {
#pragma unroll
    for (int r = 0; r < tile::kFragmentRuns; ++r) {
      const u32 slot = shuffle(slots, tile::depth_of_y(Shape::key_tile() % 2, tile::fragment_row(r, lane_)));
      const auto* first =
          reinterpret_cast<const Load*>(rows.at(slot)) +
          (Shape::first_step() / Load::kRuns * tile::kQuarters + tile::fragment_quarter(r, lane_));
#pragma unroll
      for (int i = 0; i < kLoads; ++i) loads_[i][r] = sglk::load(first + i * tile::kQuarters);
    }
  }

  // `step` counts from the start of the wave's piece.
  SGLK_DEVICE tile::Fragment<> fragment(int step) const {
    return map([&](const Load& bytes) { return bytes.run(step % Load::kRuns); }, loads_[step / Load::kRuns]);
  }

 private:
  static constexpr int kLoads = Shape::kPieceSteps / Load::kRuns;
  u32 lane_;
  tile::Fragment<Load> loads_[kLoads];
};

// Transposed, so that a run is eight keys of one column.
template <class Shape>
struct StagedValues {
  static constexpr int kPitch = tile::kSide + 2;  // keeps both writing and reading off each other's banks

  SGLK_DEVICE tile::Operand<> operand(u32 value_tile, int key_step) const {
    return tile::generate<tile::kOperandRuns>([&](int r) {
      return runs[value_tile][key_step * tile::kQuarters + tile::operand_quarter(r)][tile::fragment_row(r)];
    });
  }

  Run runs[Shape::kValueTiles][Shape::kKeys / tile::kRunValues][kPitch];
};

// A lane loads the same columns of a few neighbouring keys.
template <class Shape, bool kIsFp8>
class LoadedValues {
  using Load = Bytes<typename Shape::T, kIsFp8>;
  static constexpr u32 kKeyLanes = Shape::kWidth / Load::kColumns;
  static constexpr int kLaneKeys = Shape::kKeys * kKeyLanes / (Shape::kWaves * kWaveSize);

 public:
  SGLK_DEVICE explicit LoadedValues(u32 thread)
      : first_key_(thread / kKeyLanes * kLaneKeys), in_key_(thread % kKeyLanes) {}

  SGLK_DEVICE void load(const HeadRows& rows, u32 slots) {
#pragma unroll
    for (int i = 0; i < kLaneKeys; ++i) {
      const u32 slot = shuffle(slots, first_key_ % tile::kDepth + i);
      loads_[i] = sglk::load(reinterpret_cast<const Load*>(rows.at(slot)) + in_key_);
    }
  }

  SGLK_DEVICE void put(StagedValues<Shape>& staged) const {
    constexpr u32 kSpan = Shape::kSpan;
    const u32 first_span = in_key_ * (Load::kColumns / kSpan);
    auto* first = reinterpret_cast<Pack<u16, kLaneKeys>*>(
        &staged.runs[first_span / tile::kSide * kSpan][first_key_ / tile::kRunValues]
                    [first_span % tile::kSide]);
    first += first_key_ % tile::kRunValues / kLaneKeys;
#pragma unroll
    for (int i = 0; i < Load::kColumns; ++i) {
      const u32 runs_on = i % kSpan * (sizeof staged.runs[0] / sizeof(Run)) + i / kSpan;
      first[runs_on * (tile::kRunValues / kLaneKeys)] = column(i);
    }
  }

 private:
  SGLK_DEVICE Pack<u16, kLaneKeys> column(int i) const {
    const auto pair_of = [&](int key) {
      return loads_[key].run(i / tile::kRunValues).pairs[i % tile::kRunValues / 2];
    };
    if constexpr (kLaneKeys == 1) {
      return {static_cast<u16>(pair_of(0) >> i % 2 * 16)};
    } else {
      return bit_cast<Pack<u16, kLaneKeys>>(tile::generate<kLaneKeys / 2>([&](int k) {
        return i % 2 ? high_halves(pair_of(2 * k), pair_of(2 * k + 1))
                     : low_halves(pair_of(2 * k), pair_of(2 * k + 1));
      }));
    }
  }

  u32 first_key_;
  u32 in_key_;
  Load loads_[kLaneKeys];
};

}  // namespace sglk
