// What the host tells a kernel that quantizes rows to FP8.
#pragma once

#include "kernel_sources/common/fp8_encoding.h"
#include "kernel_sources/common/row_grid.h"

namespace sglk {

// Where a value's scale comes from.
enum class Scaling : u32 {
  kStatic,            // it is given
  kPerRow,            // max(floor, max |x|) / limit
  kPowerOfTwoPerRow,  // that, rounded up
  kPerGroup,          // of kGroupColumns
  kPerTensor,         // an earlier launch has found partial maxima
};

constexpr bool shares_one_scale(Scaling scaling) {
  return scaling == Scaling::kStatic || scaling == Scaling::kPerTensor;
}

constexpr int kGroupColumns = 128;

struct Fp8Output {
  u8* codes;    // contiguous
  Rows scales;  // written, unless static
  Scaling scaling;
  Fp8Encoding encoding;
  float reciprocal_of_limit;
  float floor;
};

}  // namespace sglk
