// Load one chunk after another, of a tile of weights or of the inputs.
#pragma once

#include "kernel_sources/linear/chunk.h"
#include "kernel_sources/linear/linear_args.h"

namespace sglk {

template <class T, WeightFormat kFormat>
class TileReader {
  using Loaded = Chunk<T, kFormat>;
  using Scales = typename Loaded::Codec::Scales;

 public:
  TileReader() = default;

  // `tile` counts through a whole stack.
  SGLK_DEVICE TileReader(const Weight& weight, u32 tile) {
    const u8* first = weight.data + u64{tile} * (weight.chunks() * chunk_bytes(kFormat));
    codes_ = {first, lane_index() * kPackBytes};
    scales_ = {first + weight.chunks() * code_bytes(kFormat), tile::fragment_row(0) * u32{sizeof(Scales)}};
  }

  SGLK_DEVICE Loaded load(u32 chunk) const {
    constexpr int kSlots = tile::kSide * tile::kQuarters,
                  kLoads = sizeof(typename Loaded::Steps) / kPackBytes;
    const auto* slots = reinterpret_cast<const Pack<u32>*>(codes_.at(chunk, code_bytes(kFormat)));
    const auto* scales = reinterpret_cast<const Scales*>(scales_.at(chunk, scale_bytes(kFormat)));
    Loaded loaded;
#pragma unroll
    for (int r = 0; r < tile::kFragmentRuns; ++r) {
      loaded.codes[r] = bit_cast<typename Loaded::Steps>(
          tile::generate<kLoads>([&](int i) { return load_streaming(slots + i * kSlots + r * kWaveSize); }));
    }
#pragma unroll
    for (int own = 0; own < tile::kOwnXs; ++own)
      loaded.scales[own] = load_scales(scales + own * tile::kSide / tile::kOwnXs);
    return loaded;
  }

 private:
  // Not streamed, as a cache line has the scales of several chunks.
  static SGLK_DEVICE Scales load_scales(const Scales* row) {
    if constexpr (alignof(Scales) == sizeof(Scales)) {
      return sglk::load(row);
    } else {
      return tile::generate<Scales::kSize>([&](int i) { return sglk::load(&(*row)[i]); });
    }
  }

  LanePointer codes_;
  LanePointer scales_;
};

// A plain row ends after any run. Those past its end are the last again.
SGLK_DEVICE u32 run_in_row(u32 chunk, int step, u32 quarter) {
  return (chunk * kChunkSteps + step) * tile::kQuarters + quarter;
}

SGLK_DEVICE Run load_plain_run(const LanePointer& row, u32 run, u32 inputs) {
  return load(
      reinterpret_cast<const Run*>(row.at(0, 0) + minimum(run, inputs / tile::kRunValues - 1) * kPackBytes));
}

template <class T>
class TileReader<T, WeightFormat::kPlain> {
 public:
  TileReader() = default;

  SGLK_DEVICE TileReader(const Weight& weight, u32 tile) : inputs_(weight.inputs) {
    const u32 first = tile * kTileOutputs, row_bytes = weight.inputs * sizeof(T);
#pragma unroll
    for (int own = 0; own < tile::kOwnXs; ++own)
      rows_[own] = {weight.data + u64{first} * row_bytes,
                    minimum(tile::fragment_row(own), weight.outputs - 1 - first) * row_bytes};
  }

  SGLK_DEVICE Chunk<T, WeightFormat::kPlain> load(u32 chunk) const {
    return {tile::generate<tile::kFragmentRuns>([&](int r) {
      return tile::generate<kChunkSteps>([&](int step) {
        return load_plain_run(rows_[tile::own_x_of_run(r)],
                              run_in_row(chunk, step, tile::fragment_quarter(r)), inputs_);
      });
    })};
  }

 private:
  u32 inputs_;
  LanePointer rows_[tile::kOwnXs];
};

// Of one of the runs that a lane needs in each step.
template <WeightFormat kFormat>
class InputReader {
 public:
  InputReader() = default;

  SGLK_DEVICE InputReader(const ProductArgs& args, u32 row_offset, u32 quarter)
      : row_(args.input, row_offset + (kFormat == WeightFormat::kPlain ? 0 : quarter * kPackBytes)),
        quarter_(quarter),
        inputs_(args.weight.inputs) {}

  // Past the row's end, packed weights are zero and get its last step again. Plain ones get zeros.
  SGLK_DEVICE Run load(u32 chunk, u32 step) const {
    if constexpr (kFormat == WeightFormat::kPlain) {
      const u32 run = run_in_row(chunk, step, quarter_);
      return bit_cast<Run>(select(run * tile::kRunValues < inputs_,
                                  bit_cast<Pack<u32>>(load_plain_run(row_, run, inputs_)), {}));
    } else {
      const u32 inside = minimum(chunk * kChunkSteps + step, inputs_ / kStepInputs - 1);
      return sglk::load(reinterpret_cast<const Run*>(row_.at(inside, tile::kQuarters * kPackBytes)));
    }
  }

 private:
  LanePointer row_;
  u32 quarter_;
  u32 inputs_;
};

}  // namespace sglk
