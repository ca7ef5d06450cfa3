// The state of a softmax over the keys so far, in base 2.
#pragma once

#include "kernel_sources/attention/attention_args.h"
#include "kernel_sources/common/any_float.h"
#include "kernel_sources/common/math.h"

namespace sglk {

struct alignas(8) Norm {
  float peak = -3e38F;  // finite, so that a hidden key's weight is 0 and not NaN
  float total = 0;      // of 2^(score - peak)

  // Returns the factor for whatever has been summed under the old peak.
  SGLK_DEVICE float raise_peak(float score) {
    const float before = peak;
    peak = maximum(peak, score);
    const float factor = fast_exp2(before - peak);
    total *= factor;
    return factor;
  }

  // What turns the weighted sums into the result.
  SGLK_DEVICE float finish(const Output& output, u32 query_head) {
    float factor = 1;
    if (output.sinks) {
      const float sink = kLog2E * load_float(output.sinks, query_head, output.sink_format);
      factor = raise_peak(sink);
      total += fast_exp2(sink - peak);
    }
    return total == 0 ? 0 : factor * fast_reciprocal(total);
  }
};

// Where a row's part lies, in rows.
SGLK_DEVICE u32 part_row(const Batch& batch, const Output& output, u32 part, u32 head, u32 row) {
  return (part * batch.key_heads.value() + head) * output.part_rows + row;
}

}  // namespace sglk
