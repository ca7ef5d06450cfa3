// Chooses a kernel for a checked call of attention, and how to divide its work.
#pragma once

#include "kernel_sources/attention/attention_args.h"
#include "runtime/operator/call.h"

namespace sglk {

// Fills in what `args` lacks: the division, and the memory for parts.
void launch_attention(Call& call, DType dtype, int width, AttentionArgs args);

}  // namespace sglk
