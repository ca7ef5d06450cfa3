// The lanes that hold one row of a gate's logits. Every thread of a wave must take part in each collective,
// and with kWholeBlock every thread of the workgroup.
#pragma once

#include "kernel_sources/common/block.h"
#include "kernel_sources/moe/gate_args.h"

namespace sglk {

template <int kLanes, int kSlots>
class RowGroup {
 public:
  // Choices are dealt to this many lanes at a time: a DPP row, if the group has one. Wider groups have
  // copies.
  static constexpr u32 kBatch = kLanes == kWholeBlock || kLanes > 16 ? 16 : kLanes;

  SGLK_DEVICE explicit RowGroup(const GateArgs& args) : lanes_(kLanes == kWholeBlock ? args.lanes : kLanes) {}

  SGLK_DEVICE u32 row() const {
    if constexpr (kLanes == kWholeBlock) {
      return block_index();
    } else {
      return block_index() * (kGateThreads / kLanes) + thread_index() / kLanes;
    }
  }

  SGLK_DEVICE u32 lanes() const { return lanes_; }
  SGLK_DEVICE u32 lane() const { return kLanes == kWholeBlock ? thread_index() : thread_index() % lanes_; }
  SGLK_DEVICE u32 place() const { return thread_index() % kBatch; }

  // Enough for every expert that the group has room for.
  SGLK_DEVICE u32 id_bits() const {
    constexpr u32 kFixedBits = bit_length(kLanes * kSlots - 1);
    return kLanes == kWholeBlock ? highest_one(lanes_ * kSlots - 1) + 1 : kFixedBits;
  }
  SGLK_DEVICE u32 id_mask() const { return (1U << id_bits()) - 1; }

  // The value of another lane of this one's batch.
  template <class T>
  SGLK_DEVICE T from_place(T value, u32 other_place) const {
    return shuffle(value, lane_index() - place() + other_place);
  }

  // Zero must leave `combine`'s result alone: it stands in for the waves that a workgroup does not have.
  template <class T, class Combine>
  SGLK_DEVICE T reduce(T value, Combine combine) const {
    if constexpr (kLanes == kWholeBlock) {
      SGLK_SHARED WaveResults<T, kMostGateThreads> results;
      value = wave_reduce(value, combine);
      if (lane_index() == 0) results.of_wave[wave_index()] = value;
      block_barrier();
      value = lane_index() < lanes_ / kWaveSize ? results.of_wave[lane_index()] : T{};
      block_barrier();
      return wave_reduce(value, combine);
    } else {
      return wave_reduce<kLanes>(value, combine);
    }
  }

 private:
  static constexpr u32 bit_length(u32 value) { return value == 0 ? 0 : 1 + bit_length(value / 2); }

  u32 lanes_;
};

}  // namespace sglk
