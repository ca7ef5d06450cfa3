// A packed weight as a tensor, whose dtype and shape say all about it.
#pragma once

#include "kernel_sources/linear/layout.h"
#include "runtime/operator/call.h"

namespace sglk {

// Kernels count a tile's bytes, and a stack's outputs, in 32 bits.
constexpr int64_t kMaxInputs = 1 << 22, kMaxOutputs = 1 << 30;

struct PackedWeight {
  WeightFormat format;
  DType input_type;              // kOther for FP8, which takes either
  std::optional<int64_t> count;  // of a stack
  Weight matrix;

  // For messages and tuning: "int4 bfloat16 4096x14336".
  std::string describe(DType dtype) const;
};

TensorHandle allocate_packed(Place place, const PackedWeight& weight);

// Checks that it came from `pack_weight`, for inputs of this dtype.
PackedWeight expect_packed(Call& call, const char* name, const Tensor& tensor, bool is_stack,
                           DType input_type);

}  // namespace sglk
