// Several workgroups on one row, in one launch. The row is dealt out in short runs, so that each member gets
// a fair share of the best scores wherever they cluster, and each sends its best few to the leader.
//
// The result never depends on that going well. The mailbox starts as garbage, so the leader first empties
// every slot: what it finds there later was sent in this launch. Nobody waits for long, since workgroups need
// not run at the same time. If mail is missing, or a member left out a score that might belong, the leader
// does the whole row alone.
#pragma once

#include "kernel_sources/topk/pool.h"

namespace sglk::topk {

template <int kThreads>
class Team {
 public:
  Team() = default;

  SGLK_DEVICE Team(const TopkTeam& plan, u32 row, u32 member, const Window& window)
      : mailbox_(plan.mailboxes + u64{row} * kTopkTeamCandidates),
        member_(member),
        members_(plan.members),
        quota_(plan.quota),
        run_shift_(plan.run_shift),
        patience_(kLeastPolls + window.packs / kPacksPerPoll) {}

  // Each group of runs is dealt from a scrambled start, so that no period in the scores favours one member.
  SGLK_DEVICE Share share() const {
    const u32 thread = fresh_thread_index(), group = thread >> run_shift_;
    const u32 scrambled = group * group * 0x9E3779B9U;
    u32 run = member_ + ((scrambled >> 16) * members_ >> 16);
    if (run >= members_) run -= members_;
    return {thread + ((group * (members_ - 1) + run) << run_shift_), kThreads * members_};
  }

  SGLK_DEVICE void empty_mailbox() const {
    const u32 thread = fresh_thread_index();
#pragma unroll
    for (int i = 0; i < kSlotsPerThread; ++i) {
      if (i * kThreads + thread < slots())
        atomic_store<Scope::kDevice>(mailbox() + thread + i * kThreads, kEmpty);
    }
  }

  // Sends the pool's candidates, and then its floor.
  SGLK_DEVICE void send(const Pool<kThreads>& pool) const {
    u32 polls = 0;
#pragma unroll 1
    for (u32 i = fresh_thread_index(); i <= quota_; i += kThreads) {
      const bool is_floor = i == quota_;
      const u64 letter =
          is_floor ? pool.floor() : u64{bit_cast<u32>(pool.scores()[i])} << 32 | pool.positions()[i];
      u64* slot = mailbox() + (is_floor ? candidate_slots() + member_ - 1 : (member_ - 1) * quota_ + i);
      // A letter that does not displace kEmpty came before the leader, who will wipe it.
      while (atomic_exchange<Scope::kDevice>(slot, letter) != kEmpty && ++polls < patience_) pause();
    }
  }

  // Puts the others' candidates after the leader's own, for the next `sift`, and raises `highest_floor`, in
  // LDS, to the floor of every member. Returns whether all mail came.
  SGLK_DEVICE bool gather(Pool<kThreads>& pool, u32& highest_floor) const {
    const u32 thread = fresh_thread_index();
    u64 letters[kSlotsPerThread];
    bool complete = false;
#pragma unroll 1
    for (u32 polls = 1;; ++polls) {
#pragma unroll
      for (int i = 0; i < kSlotsPerThread; ++i) {
        letters[i] = atomic_load<Scope::kDevice>(mailbox() + minimum(i * kThreads + thread, slots() - 1));
      }
      complete = true;
#pragma unroll
      for (const u64 letter : letters) complete &= letter != kEmpty;
      if (complete || polls == patience_) break;
      pause();
    }

    u32 floor = complete ? pool.floor() : kMissing;
#pragma unroll
    for (int i = 0; i < kSlotsPerThread; ++i) {
      if (i * kThreads + thread < candidate_slots()) {
        (pool.scores() + quota_ + thread)[i * kThreads] = bit_cast<float>(static_cast<u32>(letters[i] >> 32));
        (pool.positions() + quota_ + thread)[i * kThreads] = static_cast<u32>(letters[i]);
      } else {
        floor = maximum(floor, static_cast<u32>(letters[i]));
      }
    }
    floor = wave_reduce(floor, Maximum{});
    if (lane_index() == 0) atomic_max<Scope::kBlock>(&highest_floor, floor);
    block_barrier();
    pool.start_with(members_ * quota_);
    return uniform(highest_floor) != kMissing;
  }

 private:
  static constexpr int kSlotsPerThread = kTopkTeamCandidates / kThreads;

  static constexpr u32 kMissing = ~0U;  // above every key

  // No position or key has this low half, and garbage is seldom the whole.
  static constexpr u64 kEmpty = 0x5A1E'C7ED'FFC4'0D61;

  // A poll is a trip to memory. Giving up takes about as long as doing the row alone.
  static constexpr u32 kLeastPolls = 32, kPacksPerPoll = 1024;

  SGLK_DEVICE u64* mailbox() const { return in_global_memory(mailbox_); }
  SGLK_DEVICE u32 candidate_slots() const { return (members_ - 1) * quota_; }
  SGLK_DEVICE u32 slots() const { return candidate_slots() + members_ - 1; }

  u64* mailbox_;
  u32 member_;
  u32 members_;
  u32 quota_;
  u32 run_shift_;
  u32 patience_;
};

}  // namespace sglk::topk
