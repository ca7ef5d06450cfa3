// Checks the outputs of an operator that quantizes to FP8, and describes them for its kernel.
#pragma once

#include <optional>

#include "kernel_sources/common/fp8_output.h"
#include "runtime/operator/call.h"

namespace sglk {

constexpr float kScaleFloor = 1e-10F;

// `codes` has been checked. Without a `limit`, it is that of their format.
Fp8Output fp8_output(const Call& call, const Tensor& codes, Scaling scaling, Rows scales,
                     float floor = kScaleFloor, std::optional<float> limit = std::nullopt);

// A float32 tensor of one element.
Rows expect_one_scale(Call& call, const char* name, const Tensor& scale);

// For the fused operators, which take exactly one of the two. The shape of `out_scales` decides whether a
// scale covers a row or 128 columns.
Fp8Output expect_fused_output(Call& call, const Tensor& out, int64_t rows, int64_t width,
                              const std::optional<Tensor>& out_scales,
                              const std::optional<Tensor>& static_scale);

}  // namespace sglk
