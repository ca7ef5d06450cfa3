// Tokens in LDS, and the search for the last of them that is kept.
//
// It is quickselect with 32 pivots at a time. For each pivot, 16 lanes add up the number and the weight of
// the candidates before it. Those between the last pivot that is kept and the first that is not go to the
// next round. The order of the list depends on timing, but the result does not.
#pragma once

#include "kernel_sources/sampling/row.h"

namespace sglk::sampling {

// A weight and a count in one word, so that one addition serves both.
struct Tally {
  static constexpr u32 kCountBits = 12;
  static_assert(kMaxCandidates < 1 << (kCountBits - 1), "weights take 41 bits");

  static SGLK_DEVICE Tally of_one(u64 weight) { return {weight << kCountBits | 1}; }
  SGLK_DEVICE u32 count() const { return bits % (1 << kCountBits); }
  SGLK_DEVICE u64 weight() const { return bits >> kCountBits; }

  u64 bits;
};

struct alignas(kPackBytes) Candidate {
  u64 rank;  // 0 for none
  Tally tally;
};

// Thread t holds entries t, t + kThreads and so on.
using HeldCandidates = Pack<Candidate, kMaxCandidates / kThreads>;

// Adds those of a lane's tokens whose bits are set in `chosen`. Returns false once the list is full, though
// `size` goes on counting.
template <class Row>
SGLK_DEVICE bool append_ranks(Candidate* list, u32& size, u32 chosen, const Chunk& x, u32 first_token) {
  if (chosen == 0) return true;
  u32 at = atomic_add<Scope::kBlock>(&size, static_cast<u32>(popcount(chosen)));
  if (at + popcount(chosen) > kMaxCandidates) return false;
#pragma unroll
  for (int i = 0; i < kLaneTokens; ++i) {
    if (chosen >> i & 1) list[at++].rank = rank_of(order_key(x[i]), first_token + Row::offset_of(i));
  }
  return true;
}

// `rank_at(i)` gives entry i, for i below `size`.
template <class Weights, class RankAt>
SGLK_DEVICE HeldCandidates hold_candidates(u32 size, const Weights& weights, RankAt rank_at) {
  HeldCandidates held{};
#pragma unroll
  for (int i = 0; i < held.kSize; ++i) {
    if (i * kThreads + thread_index() < size) held[i].rank = rank_at(i * kThreads + thread_index());
  }
#pragma unroll
  for (Candidate& each : held.items) {
    if (each.rank) each.tally = Tally::of_one(fixed_point(weights(from_order_key(key_of(each.rank)))));
  }
  return held;
}

struct Cut {
  u64 rank;    // of the last token kept
  u64 weight;  // of the candidates kept
};

// `size` is at least 1. Every thread gets the result. `list` is overwritten.
SGLK_DEVICE Cut last_kept(const HeldCandidates& held, u32 size, Limits limits, Candidate* list) {
  constexpr u32 kPivots = 32, kPivotLanes = kThreads / kPivots, kNone = ~0U;
  struct Pivot {
    Candidate candidate;
    Tally before;
  };
  SGLK_SHARED Pivot pivots[kPivots];
  SGLK_SHARED u32 sizes[2];  // of alternate rounds
  const u32 thread = fresh_thread_index();
#pragma unroll
  for (int i = 0; i < held.kSize; ++i) {
    if (i * kThreads + thread < size) list[i * kThreads + thread] = held[i];
  }
  block_barrier();

  u64 kept_rank = ~u64{0}, dropped_rank = 0;
  Tally kept{};
#pragma unroll 1
  for (u32 round = 0; size > 0; round ^= 1) {
    const Candidate pivot = list[thread / kPivotLanes * size / kPivots];
    u64 before = 0;
#pragma unroll 4
    for (u32 i = thread % kPivotLanes; i < size; i += kPivotLanes) {
      const Candidate other = list[i];
      before += other.rank > pivot.rank ? other.tally.bits : 0;
    }
    before = wave_reduce<kPivotLanes>(before, Sum{});
    if (thread % kPivotLanes == 0) pivots[thread / kPivotLanes] = {pivot, {kept.bits + before}};
    if (thread == 0) sizes[round] = 0;
    block_barrier();

    // A pivot's place in the order is the count before it.
    const Tally ahead = pivots[thread % kPivots].before;
    const bool is_kept = limits.admit(ahead.count(), ahead.weight());
    const u32 tag = (ahead.count() + 1) * kPivots + thread % kPivots;
    const u32 last = wave_reduce(is_kept ? tag : 0, Maximum{}),
              first = wave_reduce(is_kept ? kNone : tag, Minimum{});
    if (last != 0) {
      const Pivot chosen = pivots[last % kPivots];
      kept_rank = chosen.candidate.rank;
      kept = {chosen.before.bits + chosen.candidate.tally.bits};
    }
    if (size <= kPivots) break;

    if (first != kNone) dropped_rank = pivots[first % kPivots].candidate.rank;
#pragma unroll
    for (const Candidate& each : held.items) {
      if (each.rank > dropped_rank && each.rank < kept_rank)
        list[atomic_add<Scope::kBlock>(sizes + round, 1U)] = each;
    }
    block_barrier();
    size = uniform(sizes[round]);
  }
  return {kept_rank, kept.weight()};
}

// The weight of the candidates whose key is at least this one.
SGLK_DEVICE u64 weight_from_key(const HeldCandidates& held, u32 key) {
  SGLK_SHARED WaveResults<u64, kThreads> lds;
  u64 weight = 0;
#pragma unroll
  for (const Candidate& each : held.items) weight += key_of(each.rank) >= key ? each.tally.weight() : 0;
  return block_reduce(weight, Sum{}, lds);
}

}  // namespace sglk::sampling
