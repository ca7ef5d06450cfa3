// The packed form of a weight. A tile is 16 outputs, a step 32 inputs and a chunk four steps. The last chunk
// is filled up with weights of zero.
//
// Each tile holds the codes of all its chunks, and then their scales. A chunk's codes are in the order of a
// fragment's slots, with a slot's four steps together, so a wave loads consecutive bytes straight into the
// lanes that need them.
#pragma once

#include "kernel_sources/platform/types.h"

namespace sglk {

constexpr u32 kTileOutputs = 16, kStepInputs = 32, kChunkSteps = 4, kChunkInputs = kStepInputs * kChunkSteps;

// A row has one scale for each chunk, or in the fine formats and in MXFP4 for each step. kFineSymmetric is
// int4 with no zero points, and kPlain is not packed.
enum class WeightFormat : u32 { kInt4, kFineInt4, kFineSymmetric, kMxfp4, kFp8, kFineFp8, kPlain };

constexpr bool is_int4(WeightFormat format) {
  return format <= WeightFormat::kFineSymmetric;
}

constexpr bool is_fp8(WeightFormat format) {
  return format == WeightFormat::kFp8 || format == WeightFormat::kFineFp8;
}

constexpr int groups_in_chunk(WeightFormat format) {
  const bool is_coarse =
      format == WeightFormat::kInt4 || format == WeightFormat::kFp8 || format == WeightFormat::kPlain;
  return is_coarse ? 1 : kChunkSteps;
}

// These three are for one chunk of a tile.
constexpr u32 code_bytes(WeightFormat format) {
  return kTileOutputs * kChunkInputs / (is_fp8(format) ? 1 : 2);
}

constexpr u32 scale_bytes(WeightFormat format) {
  if (format == WeightFormat::kFineInt4) return kTileOutputs * 12;
  if (format == WeightFormat::kFineSymmetric) return kTileOutputs * 8;
  return kTileOutputs * (format == WeightFormat::kFineFp8 ? 16 : 4);
}

constexpr u32 chunk_bytes(WeightFormat format) {
  return code_bytes(format) + scale_bytes(format);
}

// One matrix, or the first of a stack.
struct Weight {
  const u8* data;
  u32 outputs;
  u32 inputs;

  constexpr u32 tiles() const { return ceil_div(outputs, kTileOutputs); }
  constexpr u32 chunks() const { return ceil_div(inputs, kChunkInputs); }

  // A product takes tiles in pairs, one from each half of the outputs, so that a gate meets its up
  // projection.
  constexpr u32 tile_pairs() const { return ceil_div(tiles(), 2U); }
};

}  // namespace sglk
