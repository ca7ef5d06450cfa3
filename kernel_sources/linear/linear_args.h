#pragma once

#include "kernel_sources/common/divisor.h"
#include "kernel_sources/linear/layout.h"

namespace sglk {

constexpr int kCopyThreads = 256, kAddedRun = kPackBytes / sizeof(AnyHalf);

// Which rows a workgroup takes. A pair is a token and one of its choices of expert.
enum class Routing : u32 {
  kDense,        // consecutive ones
  kEachPair,     // one pair
  kEachToken,    // the pairs of one token, on waves of their own, which it weights and adds up
  kSortedPairs,  // a block of one expert's pairs
};

// What becomes of the sums.
enum class Result : u32 { kNarrowed, kFloat32, kGated };

struct Gate {
  float exponent_factor;  // -alpha / ln 2
  float limit;
  float up_offset;
};

struct ProductArgs {
  Weight weight;
  const void* input;
  u32 input_stride;  // in bytes; all rows lie within 4 GiB
  u32 rows;          // of `out`
  Routing routing = Routing::kDense;
  u32 block_rows;      // that a workgroup takes at most
  Divisor row_blocks;  // if dense; they vary fastest along the grid's x, so they share weights in L2
  Divisor sharers;     // of the chunks: waves in the direct kernel, and workgroups in the staged one
  const void* bias;

  const i32* experts;  // of each pair, or of each sorted block
  u32 expert_count;
  u32 choices = 1;        // of a token, under kEachToken
  Divisor rows_of_input;  // rows of `out` that read the same row of `input`
  const i32* sorted_pairs;
  const i32* sorted_count;
  const float* choice_weights;
  float factor;

  Result result = Result::kNarrowed;
  void* out;
  Gate gate;
};

// Floats in a row of the sums that waves pass through LDS. The extra ones spread rows over the banks.
constexpr u32 sums_pitch(u32 tiles) {
  return tiles * kTileOutputs + 4;
}

struct PackArgs {
  const u8* codes;
  const void* scales;
  const u8* zeros;
  u8* out;
  u32 inputs;
  u32 groups;  // in a row
  Divisor group_steps;
  WeightFormat format;
  FloatFormat scale_format;
};

struct DequantizeArgs {
  Weight weight;
  void* out;
};

struct AddPartsArgs {
  const float* parts;
  void* out;
  u32 count;
  u32 elements;
  FloatFormat format;
};

struct AddChoicesArgs {
  const void* results;
  const i32* experts;
  const float* weights;
  void* out;
  u32 choices;
  u32 width;
  u32 expert_count;
  float factor;
  FloatFormat format;
};

}  // namespace sglk
