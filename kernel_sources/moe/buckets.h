// Reads expert ids as buckets, and counts them.
#pragma once

#include "kernel_sources/common/arithmetic.h"
#include "kernel_sources/common/pack.h"
#include "kernel_sources/moe/align_args.h"

namespace sglk {

// Stands for the pairs past the end of a range. It has no bucket.
constexpr int kNoId = -2;

template <class Id>
SGLK_DEVICE bool has_bucket(Id id, const Pairs& pairs) {
  return id >= static_cast<i32>(pairs.first_bucket) - 1 && id < static_cast<i32>(pairs.buckets) - 1;
}

template <class Id>
SGLK_DEVICE u32 bucket_of(Id id) {
  return static_cast<u32>(id) + 1;
}

template <class Id, bool kPacked>
SGLK_DEVICE Id load_id(const Pairs& pairs, u32 pair, u32 end) {
  if (pair >= end) return kNoId;
  const i64 offset =
      kPacked ? pair : pair / pairs.columns * pairs.row_stride + pair % pairs.columns * pairs.column_stride;
  return load(static_cast<const Id*>(pairs.ids) + offset);
}

template <class Id, bool kPacked>
SGLK_DEVICE Pack<Id, kAlignRun> load_ids(const Pairs& pairs, u32 first, u32 end) {
  if (kPacked && first + kAlignRun <= end) {
    constexpr int kPerPack = Pack<Id>::kSize;
    Pack<Id> packs[kAlignRun / kPerPack];
#pragma unroll
    for (int i = 0; i < kAlignRun / kPerPack; ++i) {
      packs[i] = load_pack<kPerPack>(static_cast<const Id*>(pairs.ids) + first + i * kPerPack);
    }
    return bit_cast<Pack<Id, kAlignRun>>(packs);
  }
  Pack<Id, kAlignRun> ids;
#pragma unroll
  for (int i = 0; i < kAlignRun; ++i) ids[i] = load_id<Id, kPacked>(pairs, first + i, end);
  return ids;
}

// A workgroup's pass over one span. Making it starts the first load, so other work can hide the wait.
template <class Id, bool kPacked>
class SpanCounter {
 public:
  SGLK_DEVICE SpanCounter(const Pairs& pairs, u32 span)
      : pairs_(pairs),
        next_(span * pairs.per_span + thread_index() * kAlignRun),
        end_(minimum((span + 1) * pairs.per_span, pairs.count)),
        ids_(load_ids<Id, kPacked>(pairs, next_, end_)) {}

  // Adds the pairs before `split` to one histogram in LDS, and the rest to another.
  SGLK_DEVICE void count(u32 threads, u32 split, u32* before, u32* after) {
#pragma unroll 1
    while (next_ < end_) {
      u32* const counts = next_ < split ? before : after;
      const auto ids = ids_;
      next_ += threads * kAlignRun;
      if (next_ < end_) ids_ = load_ids<Id, kPacked>(pairs_, next_, end_);
#pragma unroll
      for (int i = 0; i < kAlignRun; ++i) {
        if (has_bucket(ids[i], pairs_)) atomic_add<Scope::kBlock>(counts + bucket_of(ids[i]), 1U);
      }
    }
  }

 private:
  const Pairs& pairs_;
  u32 next_;
  u32 end_;
  Pack<Id, kAlignRun> ids_;
};

SGLK_DEVICE void clear_counts(u32* counts, u32 size, u32 threads) {
#pragma unroll 1
  for (u32 i = thread_index(); i < size; i += threads) counts[i] = 0;
}

}  // namespace sglk
