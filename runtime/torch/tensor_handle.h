#pragma once

#include <cstdint>
#include <memory>

#include "runtime/torch/tensor.h"

namespace sglk {

struct ReleaseTensor {
  void operator()(void* handle) const;
};

// A reference to a PyTorch tensor.
using TensorHandle = std::unique_ptr<void, ReleaseTensor>;

// Valid while the handle lives. It never throws: `Expectation` refuses what could not be read.
Tensor view_of(const TensorHandle& handle) noexcept;

// Tells autograd that a tensor from the dispatcher has been written.
void bump_version(const Tensor& tensor);

// Contiguous, from PyTorch's allocator, on its current stream.
TensorHandle allocate(Place place, DType dtype, std::span<const int64_t> sizes);

// A tensor that describes this memory, and does not own it.
TensorHandle borrow_memory_of(const Tensor& tensor);

}  // namespace sglk
