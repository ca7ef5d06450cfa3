// The part of the platform that only matrix products need. Other kernels compile sooner without it.
#pragma once

#include "kernel_sources/platform/platform.h"

namespace sglk::tile {

constexpr int kSide = 16, kDepth = 32, kQuarters = 4, kFragmentRuns = kSide * kQuarters / kWaveSize;

// Eight 16-bit values.
struct alignas(kPackBytes) Run {
  u32 pairs[4];
};

}  // namespace sglk::tile

#if defined(__AMDGCN__)
#include "kernel_sources/platform/amd/packed.h"
#include "kernel_sources/platform/amd/tile.h"
#else
#include "kernel_sources/platform/nvidia/packed.h"
#include "kernel_sources/platform/nvidia/tile.h"
#endif
