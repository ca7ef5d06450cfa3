// Hands memory to `torch.from_dlpack`, which is how a tensor gets a deleter on PyTorch 2.9.
#pragma once

#include <cstdint>
#include <memory>

#include "python/bindings/bindings.h"

namespace sglk {

// A one-dimensional int8 tensor that keeps `owner` alive. `is_rocm` is whether PyTorch is a ROCm build.
py::capsule dlpack_bytes(void* data, int64_t bytes, Place place, bool is_rocm, std::shared_ptr<void> owner);

}  // namespace sglk
