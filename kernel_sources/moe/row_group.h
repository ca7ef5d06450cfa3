// The neighbouring lanes that hold one row of a gate's logits. Every lane of the wave must take part in each
// collective.
#pragma once

#include "kernel_sources/common/arithmetic.h"

namespace sglk {

constexpr u32 bit_length(u32 value) {
  return value == 0 ? 0 : 1 + bit_length(value / 2);
}

template <int kLaneCount, int kSlotCount>
struct RowGroup {
  static constexpr int kLanes = kLaneCount;
  static constexpr int kSlots = kSlotCount;  // experts in each lane
  static constexpr u32 kIdBits = bit_length(kLanes * kSlots - 1);
  static constexpr u32 kIdMask = (1U << kIdBits) - 1;

  // Choices are dealt to this many lanes at a time: a DPP row, if the group has one. Wider groups hold
  // copies.
  static constexpr u32 kBatch = kLanes < 16 ? kLanes : 16;

  static SGLK_DEVICE u32 index() { return thread_index() / kLanes; }
  static SGLK_DEVICE u32 lane() { return thread_index() % kLanes; }
  static SGLK_DEVICE u32 place() { return thread_index() % kBatch; }

  // The value of another lane of this one's batch.
  template <class T>
  static SGLK_DEVICE T from_place(T value, u32 other_place) {
    return shuffle(value, lane_index() - place() + other_place);
  }
};

}  // namespace sglk
