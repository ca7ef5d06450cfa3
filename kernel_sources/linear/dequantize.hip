// A packed weight as a plain 16-bit one. A wave takes one chunk, and the grid's y is the tile.
#include "kernel_sources/common/block.h"
#include "kernel_sources/linear/readers.h"

namespace sglk {

template <class T, WeightFormat kFormat>
SGLK_DEVICE void dequantize(const DequantizeArgs& args) {
  using Loaded = Chunk<T, kFormat>;
  const u32 chunk = block_index() * (kCopyThreads / kWaveSize) + wave_index(), inputs = args.weight.inputs;
  if (chunk >= args.weight.chunks()) return;
  const Loaded loaded = TileReader<T, kFormat>(args.weight, block_index_y()).load(chunk);
  T* out = static_cast<T*>(args.out) + u64{block_index_y()} * kTileOutputs * inputs;
#pragma unroll
  for (int step = 0; step < kChunkSteps; ++step) {
    const u32 first = chunk * kChunkInputs + step * kStepInputs;
    if (first >= inputs) return;
    const tile::Fragment<> runs = loaded.fragment(step);
#pragma unroll
    for (int r = 0; r < tile::kFragmentRuns; ++r) {
      const Scaling scaling =
          Loaded::Codec::scaling(loaded.scales[tile::own_x_of_run(r)], step / Loaded::kGroupSteps);
      auto values = widen(bit_cast<Pack<T>>(runs[r]));
      if constexpr (Loaded::kHasOffset) values = values + scaling.offset;
      const u32 element =
          tile::fragment_row(r) * inputs + first + tile::fragment_quarter(r) * tile::kRunValues;
      store_pack(offset_by(out, element), narrow<T>(values * scaling.scale));
    }
  }
}

}  // namespace sglk
