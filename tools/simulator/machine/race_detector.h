// Finds two waves that use a byte of LDS with no barrier between them, whichever happened to run first.
#pragma once

#include <array>
#include <vector>

#include "tools/simulator/machine/wave.h"

namespace sglk::sim {

class RaceDetector {
 public:
  explicit RaceDetector(std::span<const std::byte> lds) : lds_(lds) {}

  void start_workgroup();

  // Before an LDS instruction runs. Fails unless the accesses that it races are all loads, or all atomics.
  void watch(Wave& wave, u32 wave_index, const Instruction& instruction);

 private:
  // The latest accesses of one kind to one byte.
  struct Use {
    u32 round = 0;  // of the barrier that will make them known to other waves
    u32 waves = 0;  // a bit for each
  };

  void watch_at(Wave& wave, u32 wave_index, const Instruction& instruction, i64 offset);

  std::span<const std::byte> lds_;
  std::array<std::vector<Use>, kAccessKinds> uses_;
};

}  // namespace sglk::sim
