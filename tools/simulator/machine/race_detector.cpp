#include "tools/simulator/machine/race_detector.h"

#include "tools/simulator/support/error.h"

namespace sglk::sim {
namespace {

constexpr std::array<const char*, kAccessKinds> kAccessNames{"a load", "a store", "an atomic"};

}  // namespace

void RaceDetector::start_workgroup() {
  for (std::vector<Use>& uses : uses_) uses.assign(lds_.size(), {});
}

void RaceDetector::watch(Wave& wave, u32 wave_index, const Instruction& instruction) {
  watch_at(wave, wave_index, instruction, instruction.immediate);
  if (instruction.has_two_addresses) watch_at(wave, wave_index, instruction, instruction.second_offset);
}

void RaceDetector::watch_at(Wave& wave, u32 wave_index, const Instruction& instruction, i64 offset) {
  LanePointers addresses;
  instruction.locate(wave, instruction, offset, addresses);
  // On RDNA 4 a wave may work between signalling a barrier and waiting for it, so these two can differ.
  const u32 own_round = wave.barrier_round + 1;
  const u32 known_round = wave.passed_round;
  const u32 own_bit = 1U << wave_index;

  for_each_lane(wave.exec(), [&](int lane) {
    const size_t first = addresses[lane] - lds_.data();
    if (first >= lds_.size()) return;  // private memory
    for (size_t kind = 0; kind < kAccessKinds; ++kind) {
      if (kind == instruction.access && kind != kStore) continue;
      for (size_t byte = first; byte < first + instruction.access_bytes; ++byte) {
        const Use& use = uses_[kind][byte];
        if (use.round <= known_round || (use.waves & ~own_bit) == 0) continue;
        fail(Status::kLaunchFailure, {"a race on LDS at offset ", byte, ", with ", kAccessNames[kind],
                                      " of wave ", std::countr_zero(use.waves & ~own_bit)});
      }
    }
    for (Use& use : std::span(uses_[instruction.access]).subspan(first, instruction.access_bytes)) {
      if (use.round < own_round) use = {.round = own_round};
      if (use.round == own_round) use.waves |= own_bit;
    }
  });
}

}  // namespace sglk::sim
