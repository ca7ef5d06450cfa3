#pragma once

#include <optional>

#include "runtime/torch/tensor.h"

namespace sglk {

// PyTorch's own `out = a b + bias`, on its current stream.
void multiply_in_torch(const Tensor& out, const Tensor& a, const Tensor& b,
                       const std::optional<Tensor>& bias);

}  // namespace sglk
