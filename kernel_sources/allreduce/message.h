// This thread's pack of each chunk of a tensor. Past the end, packs read as zeros and are not written.
#pragma once

#include "kernel_sources/allreduce/allreduce_args.h"
#include "kernel_sources/common/arithmetic.h"
#include "kernel_sources/common/pack.h"

namespace sglk {

template <class T>
using Sums = Pack<float, Pack<T>::kSize>;

template <class T>
SGLK_DEVICE Sums<T> sums_of(float value) {
  Sums<T> sums;
#pragma unroll
  for (float& sum : sums.items) sum = value;
  return sums;
}

template <class T>
class Message {
 public:
  SGLK_DEVICE explicit Message(const AllReduceArgs& args) : args_(args) {}

  SGLK_DEVICE Pack<T> read(const char* input, u32 chunk) const {
    Pack<T> pack{};
    if (offset(chunk) < args_.bytes) pack = load_unaligned<Pack<T>>(input + offset(chunk));
    return pack;
  }

  SGLK_DEVICE Pack<T> read(u32 chunk) const { return read(args_.input, chunk); }

  SGLK_DEVICE void write(u32 chunk, const Pack<T>& pack) const {
    if (offset(chunk) < args_.bytes) store_unaligned(args_.out + offset(chunk), pack);
  }

  // For what a failed barrier left incomplete.
  SGLK_DEVICE void spoil(u32 chunk) const { write(chunk, narrow<T>(sums_of<T>(not_a_number()))); }

  SGLK_DEVICE Pack<T> rounded(Sums<T> sums) const {
    if constexpr (kIsSame<T, F16>) {
#pragma unroll
      for (float& sum : sums.items) {
        const bool is_finite = magnitude(sum) < bit_cast<float>(0x7F800000U);
        sum = is_finite ? clamp(sum, -args_.largest_f16, args_.largest_f16) : sum;
      }
    }
    return narrow<T>(sums);
  }

 private:
  static SGLK_DEVICE i64 offset(u32 chunk) { return i64{chunk} * kChunkBytes + thread_index() * kPackBytes; }

  const AllReduceArgs& args_;
};

// Adds `decode(rank, fetch(rank))` over the ranks in order, with all the fetches in flight at once.
template <class T, class Fetch, class Decode>
SGLK_DEVICE Sums<T> sum_in_rank_order(u32 ranks, Fetch fetch, Decode decode) {
  decltype(fetch(0)) fetched[kMostRanks]{};
#pragma unroll
  for (u32 rank = 0; rank < kMostRanks; ++rank) {
    if (rank < ranks) fetched[rank] = fetch(rank);
  }
  issue_loads();
  Sums<T> sums = sums_of<T>(-0.0F);  // the one value that changes nothing it is added to
#pragma unroll
  for (u32 rank = 0; rank < kMostRanks; ++rank) {
    if (rank >= ranks) break;
    const Sums<T> terms = decode(rank, fetched[rank]);
#pragma unroll
    for (int i = 0; i < Sums<T>::kSize; ++i) sums[i] += terms[i];
  }
  return sums;
}

}  // namespace sglk
