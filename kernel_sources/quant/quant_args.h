#pragma once

#include "kernel_sources/common/fp8_output.h"

namespace sglk {

// A row is what one scale covers: a token, or one of the `inner` groups of its columns.
struct QuantArgs {
  Rows input;
  RowGrid grid;
  u32 width;
  Divisor inner;
  u32 value_offset;  // from a gate to the value that it multiplies
  FloatFormat format;
  Fp8Output out;

  // For Scaling::kPerTensor.
  const u32* partial_maxima;
  u32 partial_packs;
};

// A lane reads one batch of this many packs of a spread row, or two if it must.
constexpr int kSpreadBatch = 4;
constexpr int kMaxSpreadBytes = 2 * kSpreadBatch * kPackBytes * kMaxRowLanes;

constexpr int kMaximaThreads = 1024;
constexpr int kMaxPartialMaxima = 256;
constexpr int kMaximaPerPack = kPackBytes / sizeof(u32);

// The tensor is `rows` rows of `items`: whole packs, or else single elements.
struct MaximaArgs {
  Rows input;
  u32* partial_maxima;  // the bits of one for each workgroup
  u32 rows;
  Divisor items;
  u32 rows_per_step;  // the number of threads, as whole rows and items left over
  u32 items_per_step;
};

}  // namespace sglk
