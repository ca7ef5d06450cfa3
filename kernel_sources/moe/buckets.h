// Reads expert ids as buckets, and counts them.
#pragma once

#include "kernel_sources/common/math.h"
#include "kernel_sources/common/pack.h"
#include "kernel_sources/moe/align_args.h"

namespace sglk {

// Stands for the pairs past the end of a range. It has no bucket.
constexpr int kNoId = -2;

// An id that has none gets the spare one, `pairs.buckets`.
SGLK_DEVICE u32 bucket_of(i32 id, const Pairs& pairs) {
  return minimum(static_cast<u32>(id) - pairs.first_id, pairs.buckets);
}
SGLK_DEVICE u32 bucket_of(i64 id, const Pairs& pairs) {
  return static_cast<u32>(minimum(static_cast<u64>(id) - pairs.first_id, u64{pairs.buckets}));
}

template <class Id, bool kAligned, class Args>
SGLK_DEVICE Id load_id(const Args& args, u32 pair, u32 end) {
  const Id* const ids = static_cast<const Id*>(args.pairs.ids);
  if (pair >= end) return kNoId;
  if constexpr (kAligned) return load(ids + pair);

  const IdStrides& strides = args.strides;
  const i64 offset = pair / strides.columns * strides.row + pair % strides.columns * strides.column;
  const Id* const words = ids + (offset << strides.are_i64);
  const Id low = load(words), high = load(words + strides.are_i64);
  return strides.are_i64 && high != low >> 31 ? kNoId : low;
}

template <class Id, bool kAligned>
SGLK_DEVICE Pack<Id, kAlignRun> load_ids(const AlignArgs& args, u32 first, u32 end) {
  if (kAligned && first + kAlignRun <= end) {
    constexpr int kPerPack = Pack<Id>::kSize;
    Pack<Id> packs[kAlignRun / kPerPack];
#pragma unroll
    for (int i = 0; i < kAlignRun / kPerPack; ++i) {
      packs[i] = load_pack<kPerPack>(static_cast<const Id*>(args.pairs.ids) + first + i * kPerPack);
    }
    return bit_cast<Pack<Id, kAlignRun>>(packs);
  }
  Pack<Id, kAlignRun> ids;
#pragma unroll
  for (int i = 0; i < kAlignRun; ++i) ids[i] = load_id<Id, kAligned>(args, first + i, end);
  return ids;
}

// A workgroup's pass over a range of pairs. Making it starts the first load, so other work can hide the wait.
template <class Id, bool kAligned>
class PairCounter {
 public:
  SGLK_DEVICE PairCounter(const AlignArgs& args, u32 start, u32 end)
      : args_(args),
        next_(start + thread_index() * kAlignRun),
        end_(end),
        ids_(load_ids<Id, kAligned>(args, next_, end)) {}

  // Adds the pairs before `split` to one histogram in LDS, and the rest to another.
  SGLK_DEVICE void count(u32 split, u32* before, u32* after) {
#pragma unroll 1
    while (next_ < end_) {
      u32* const counts = next_ < split ? before : after;
      u32 buckets[kAlignRun];
#pragma unroll
      for (int i = 0; i < kAlignRun; ++i) buckets[i] = bucket_of(ids_[i], args_.pairs);
      next_ += kAlignThreads * kAlignRun;
      if (next_ < end_) ids_ = load_ids<Id, kAligned>(args_, next_, end_);
#pragma unroll
      for (int i = 0; i < kAlignRun; ++i) atomic_add<Scope::kBlock>(counts + buckets[i], 1U);
    }
  }

 private:
  const AlignArgs& args_;
  u32 next_;
  u32 end_;
  Pack<Id, kAlignRun> ids_;
};

}  // namespace sglk
