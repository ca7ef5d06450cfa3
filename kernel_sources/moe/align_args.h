#pragma once

#include "kernel_sources/common/divisor.h"

namespace sglk {

constexpr int kAlignThreads = 512;

// Ids and counts are both read this many at a time.
constexpr int kAlignRun = 4;

// Each thread looks after a few neighbouring buckets: an odd number, which keeps threads on different LDS
// banks. One bucket is spare, for the pairs that are dropped.
constexpr int kMaxBucketsPerThread = 7;
constexpr int kMaxBuckets = kMaxBucketsPerThread * kAlignThreads - 1;

// The (token, choice) pairs. An id belongs to bucket `id - first_id`, if there is one.
struct Pairs {
  const void* ids;
  u32 count;
  i32 first_id;
  u32 buckets;
};

// For ids that are not contiguous and aligned. Kernels read those as 32-bit words, whatever their type.
struct IdStrides {
  i64 row;
  i64 column;
  Divisor columns;
  u32 are_i64;
};

struct Blocks {
  i32* sorted;
  i32* experts;
  i32* total;
  Divisor size;
  u32 padded_slots;  // all of `sorted`, or none
};

// The first `placers` workgroups take `share` pairs each. Any others write the padding.
struct AlignArgs {
  Pairs pairs;
  u32 share;  // a multiple of kAlignRun
  u32 placers;
  u32 padding_threads;
  u32 log2_of_gap_lanes;  // so many threads fill the gap after each bucket
  Blocks blocks;
  u32* share_counts;  // [placers / kAlignRun, buckets, kAlignRun]; only for long inputs
  IdStrides strides;
};

constexpr int kGlobalScanBucketsPerThread = 16,
              kGlobalScanRound = kGlobalScanBucketsPerThread * kAlignThreads;

struct AlignGlobalArgs {
  Pairs pairs;
  Blocks blocks;
  u32* bucket_words;
  IdStrides strides;
};

struct AlignWaveArgs {
  Pairs pairs;
  u32 slots_per_wave;
  Blocks blocks;
  IdStrides strides;
};

}  // namespace sglk
