// Splits one row over several workgroups, in one launch. Short runs of the row go to the parts in turn, so
// that a cluster of high scores is spread over all of them. Each part sends its best few candidates to part
// 0, through a mailbox in global memory.
//
// The mailbox is uninitialized, so part 0 first clears every slot: what it finds there later was sent in this
// launch. Workgroups need not run at the same time, so every wait has a spin limit. If a message is missing,
// or a part left out a score that might belong, part 0 does the whole row alone.
#pragma once

#include "kernel_sources/topk/candidates.h"

namespace sglk::topk {

template <int kThreads>
class RowSplit {
 public:
  RowSplit() = default;

  SGLK_DEVICE RowSplit(const TopkSplit& plan, u32 row, u32 part, const AlignedRow& row_scores)
      : mailbox_(plan.mailboxes + u64{row} * kTopkSplitCandidates),
        part_(part),
        parts_(plan.parts),
        quota_(plan.quota),
        run_shift_(plan.run_shift),
        spin_limit_(kMinPolls + row_scores.packs / kPacksPerPoll) {}

  // The order of parts is rotated by a hash in each round, so that periodic scores do not favour one part.
  SGLK_DEVICE PackRange range() const {
    const u32 thread = fresh_thread_index(), group = thread >> run_shift_;
    const u32 scrambled = group * group * 0x9E3779B9U;
    u32 run = part_ + ((scrambled >> 16) * parts_ >> 16);
    if (run >= parts_) run -= parts_;
    return {thread + ((group * (parts_ - 1) + run) << run_shift_), kThreads * parts_};
  }

  SGLK_DEVICE void clear_mailbox() const {
    const u32 thread = fresh_thread_index();
#pragma unroll
    for (int i = 0; i < kSlotsPerThread; ++i) {
      if (i * kThreads + thread < slots())
        atomic_store<Scope::kDevice>(mailbox() + thread + i * kThreads, kEmpty);
    }
  }

  // Sends the buffer's candidates, and then its threshold.
  SGLK_DEVICE void send(const CandidateBuffer<kThreads>& buffer) const {
    u32 polls = 0;
#pragma unroll 1
    for (u32 i = fresh_thread_index(); i <= quota_; i += kThreads) {
      const bool is_threshold = i == quota_;
      const u64 message = is_threshold ? buffer.threshold()
                                       : u64{bit_cast<u32>(buffer.scores()[i])} << 32 | buffer.positions()[i];
      u64* slot = mailbox() + (is_threshold ? candidate_slots() + part_ - 1 : (part_ - 1) * quota_ + i);
      // If the slot was not kEmpty, part 0 has yet to clear it and would erase the message: send it again.
      while (atomic_exchange<Scope::kDevice>(slot, message) != kEmpty && ++polls < spin_limit_) pause();
    }
  }

  // Puts the others' candidates after part 0's own, for the next `select`, and raises `highest_threshold`, in
  // LDS, to the threshold of every part. Returns whether every message came.
  SGLK_DEVICE bool gather(CandidateBuffer<kThreads>& buffer, u32& highest_threshold) const {
    const u32 thread = fresh_thread_index();
    u64 messages[kSlotsPerThread];
    bool complete = false;
#pragma unroll 1
    for (u32 polls = 1;; ++polls) {
#pragma unroll
      for (int i = 0; i < kSlotsPerThread; ++i) {
        messages[i] = atomic_load<Scope::kDevice>(mailbox() + minimum(i * kThreads + thread, slots() - 1));
      }
      complete = true;
#pragma unroll
      for (const u64 message : messages) complete &= message != kEmpty;
      if (complete || polls == spin_limit_) break;
      pause();
    }

    u32 threshold = complete ? buffer.threshold() : kMissing;
#pragma unroll
    for (int i = 0; i < kSlotsPerThread; ++i) {
      if (i * kThreads + thread < candidate_slots()) {
        (buffer.scores() + quota_ + thread)[i * kThreads] =
            bit_cast<float>(static_cast<u32>(messages[i] >> 32));
        (buffer.positions() + quota_ + thread)[i * kThreads] = static_cast<u32>(messages[i]);
      } else {
        threshold = maximum(threshold, static_cast<u32>(messages[i]));
      }
    }
    threshold = wave_reduce(threshold, Maximum{});
    if (lane_index() == 0) atomic_max<Scope::kBlock>(&highest_threshold, threshold);
    block_barrier();
    buffer.start_with(parts_ * quota_);
    return uniform(highest_threshold) != kMissing;
  }

 private:
  static constexpr int kSlotsPerThread = kTopkSplitCandidates / kThreads;

  static constexpr u32 kMissing = ~0U;  // above every key

  // No message has this low half. The high half makes it unlikely in uninitialized memory.
  static constexpr u64 kEmpty = 0x5A1E'C7ED'FFC4'0D61;

  // A poll is a trip to memory. Giving up takes about as long as doing the row alone.
  static constexpr u32 kMinPolls = 32, kPacksPerPoll = 1024;

  SGLK_DEVICE u64* mailbox() const { return in_global_memory(mailbox_); }
  SGLK_DEVICE u32 candidate_slots() const { return (parts_ - 1) * quota_; }
  SGLK_DEVICE u32 slots() const { return candidate_slots() + parts_ - 1; }

  u64* mailbox_;
  u32 part_;
  u32 parts_;
  u32 quota_;
  u32 run_shift_;
  u32 spin_limit_;
};

}  // namespace sglk::topk
