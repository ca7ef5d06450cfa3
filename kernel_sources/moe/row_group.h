// The lanes that hold one row of a gate's logits. Every thread of a wave must take part in each collective,
// and with kWholeBlock every thread of the workgroup.
#pragma once

#include "kernel_sources/common/block.h"
#include "kernel_sources/moe/gate_args.h"

namespace sglk {

template <int kLanes>
class RowGroup {
 public:
  SGLK_DEVICE explicit RowGroup(const GateArgs& args)
      : row_(block_index() * args.rows_per_block + thread_index() / kLanes) {}

  SGLK_DEVICE u32 row() const { return row_; }
  SGLK_DEVICE u32 lanes() const { return kLanes; }
  SGLK_DEVICE u32 lane() const { return thread_index() % kLanes; }

  template <class T, class Combine>
  SGLK_DEVICE T reduce(T value, Combine combine) const {
    return wave_reduce<kLanes>(value, combine);
  }

  // Groups that share a wave must branch together. `condition` is the same throughout a group.
  SGLK_DEVICE bool holds_for_any_row(bool condition) const {
    return kLanes == kWaveSize ? condition : ballot(condition) != 0;
  }

 private:
  u32 row_;
};

template <>
class RowGroup<kWholeBlock> {
 public:
  SGLK_DEVICE explicit RowGroup(const GateArgs& args) : lanes_(args.lanes) {}

  SGLK_DEVICE u32 row() const { return block_index(); }
  SGLK_DEVICE u32 lanes() const { return lanes_; }
  SGLK_DEVICE u32 lane() const { return thread_index(); }

  // Zero must leave `combine`'s result alone: it stands in for the waves that were not launched.
  template <class T, class Combine>
  SGLK_DEVICE T reduce(T value, Combine combine) const {
    SGLK_SHARED WaveResults<T, kMostGateThreads> results;
    value = wave_reduce(value, combine);
    if (lane_index() == 0) results.of_wave[wave_index()] = value;
    block_barrier();
    value = lane_index() < lanes_ / kWaveSize ? results.of_wave[lane_index()] : T{};
    block_barrier();
    return wave_reduce(value, combine);
  }

  SGLK_DEVICE bool holds_for_any_row(bool condition) const { return condition; }

 private:
  u32 lanes_;
};

}  // namespace sglk
