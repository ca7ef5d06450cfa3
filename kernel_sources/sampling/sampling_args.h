// Sampling takes three launches, and no sort.
//
// 1. summarize.hip reads each row once, and leaves the maximum and the weight of each segment of it.
// 2. sparse.hip finds from those a threshold below which no token is kept. Usually a few segments reach it.
//    Their tokens go into LDS, where the filters and the draw are settled. Otherwise it counts a histogram.
// 3. dense.hip finishes the rows that are left, such as flat ones, with several workgroups for each.
//
// Beyond kOneRoundVocabulary the histogram is often too coarse, so launches 2 and 3 run once more.
//
// A row is cut in two ways. By token id:
//
//   chunk    128 neighbouring tokens, which 8 lanes read together
//   segment  one chunk or more, with one summary; a row has at most 2048
//   span     4 neighbouring segments, which one thread answers for
//   part     the segments that one workgroup reads, when several share a row
//
// And by key, which is a value as an integer of the same order:
//
//   lowest ... threshold ..... [ bracket ... [ band ] ... ] ..... largest
//
//   threshold  no token below it is kept
//   bracket    is known to hold the last token kept
//   band       a few bins of the bracket's histogram, which very likely hold that token
//
// Every sum is of integers, or of floats in an order that follows from the vocabulary's size alone. So a
// token depends neither on the batch nor on timing.
#pragma once

#include "kernel_sources/common/key_range.h"

namespace sglk {
namespace sampling {

// A few lanes read a chunk of a row together. A segment is one chunk, or more in a vocabulary beyond 2^18.
constexpr u32 kChunkLanes = 8, kChunkTokens = 128;
constexpr u32 kMaxSegments = 2048, kOneRoundVocabulary = 1 << 19, kMaxVocabulary = 1 << 22;

constexpr u32 kStreamThreads = 128;  // in the kernels that pass over a row once
constexpr u32 kThreads = 512;        // in the other two
constexpr u32 kSegmentsAtOnce = kThreads / kChunkLanes;
constexpr u32 kMaxParts = kMaxSegments / kSegmentsAtOnce;  // workgroups for one row

constexpr u32 kBins = 2048;
constexpr u32 kMaxCandidates = 1536;

struct Summary {
  float largest;
  float weight;  // of the segment, as if it were the whole row
};

// What top-k and top-p allow before a token that is kept. Weights of type u64 are in fixed point.
struct Limits {
  u64 weight;  // at most this
  u32 count;   // fewer than this

  constexpr bool admit(u32 count_before, u64 weight_before) const {
    return count_before < count && weight_before <= weight;
  }

  // For the tokens that follow these. The first of them is always admitted.
  constexpr Limits after(u32 count_before, u64 weight_before) const {
    return {weight > weight_before ? weight - weight_before : 0,
            count > count_before ? count - count_before : 1};
  }
};

// Keys that are known to hold the last token kept.
struct alignas(kPackBytes) Bracket {
  KeyRange keys;
  u32 count_above;
  u64 weight_from_low;  // of the tokens within and above it
};

// What the second launch tells the third.
struct alignas(kPackBytes) Plan {
  Limits limits;
  Bracket counted;  // by the histogram
  u64 total_weight;
  float largest;
  u32 threshold;
  u32 is_finished;
};

// What a scan finds above and within a band of keys.
struct alignas(kPackBytes) BandTotals {
  u64 weight_within;
  u32 count_within;
  u32 count_above;
  KeyRange keys_within;
};

struct SegmentTotals {
  float weight_above;
  u32 count_within;
};

// A renormalized row keeps the values from `cut_off` up, and their weights are multiplied by `factor`.
struct alignas(kPackBytes) Renormalization {
  float largest;
  float cut_off;
  float factor;
};

// One row's scratch memory.
struct alignas(128) Workspace {
  Summary summaries[kMaxSegments];
  float smallest[kMaxSegments];  // of a segment's values that have weight
  u32 histogram[kBins];
  SegmentTotals segment_totals[kMaxSegments];
  u64 candidates[kMaxCandidates];
  BandTotals part_totals[kMaxParts];
  Plan plan;
  Renormalization renormalization;
  u32 candidate_count;
  u32 finished_parts;
};

}  // namespace sampling

// Workgroup (x, y) takes part x of row y. A setting that is null has its default, or `top_k_value` or
// `top_p_value`.
struct SamplingArgs {
  const void* values;
  i64 row_stride;
  sampling::Workspace* workspaces;
  const float* temperature;
  u32 vocabulary;
  u32 segments;
  u32 log2_segment_tokens;
  u32 parts;

  const float* uniform;
  const void* top_k;
  const float* top_p;
  const float* min_p;
  u32 top_k_value;
  float top_p_value;
  bool top_k_is_i64;
  bool has_filters;
  bool is_second_round;
  bool is_last_round;

  bool tokens_are_i64;
  void* tokens;  // null when renormalizing
  float* renormalized;
  i64 renormalized_stride;
  FloatFormat format;
};

}  // namespace sglk
