#pragma once

#include "kernel_sources/platform/types.h"

namespace sglk {

// A workgroup holds one tile of a row in its registers.
constexpr int kTopkScoresPerThread = 32;
constexpr int kTopkPackScores = kPackBytes / sizeof(float);

constexpr int topk_tile_scores(int threads) {
  return threads * kTopkScoresPerThread;
}

constexpr int kTopkMaxK = 2048;

// The host sizes the dynamic LDS of a kernel for long rows from what this leaves.
constexpr int kTopkStaticLdsBytes = kTopkMaxK * sizeof(u32) + 1536;

// Only workgroups of this size split rows.
constexpr int kTopkSplitThreads = 512;

// The most candidates that all parts together may find in one row.
constexpr int kTopkSplitCandidates = 4096;

// How a long row is split over workgroups. Part 0 merges the results.
struct TopkSplit {
  u64* mailboxes;  // [rows, kTopkSplitCandidates], uninitialized
  u32 parts;
  u32 quota;      // the candidates that each part finds
  u32 run_shift;  // the row is dealt out in runs of 2^run_shift packs
};

// Position i is reported as `table[sequence, i >> page_shift] << page_shift | i % page_size`, or without a
// table as `i + offsets[row]`.
struct TopkOutput {
  i32* out;            // [rows, k]
  i32* raw_positions;  // [rows, k], or null
  const i32* offsets;  // [rows], or null
  const i32* table;    // [sequences, pages], or null
  i64 table_stride;
  const i32* sequence_ends;  // [sequences], in rows; null if each row is a sequence
  u32 sequences;
  u32 page_shift;
  u32 max_length;  // the positions that the table covers
  bool sorted;
};

struct TopkArgs {
  const float* scores;  // [rows, width]
  i64 score_stride;
  const i32* lengths;  // [rows]
  const i32* starts;   // [rows], or null
  u32 width;
  u32 k;
  u32 buffer_capacity;  // in candidates, a multiple of a pack's scores
  bool buffers_scores;  // and not only positions. Rows that are split need them.
  TopkSplit split;
  TopkOutput output;
};

}  // namespace sglk
