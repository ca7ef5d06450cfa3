#pragma once

#include "kernel_sources/common/divisor.h"

namespace sglk {

constexpr int kMergeThreads = 256, kMergedRun = 8, kMaxMaskedKeys = 64;

// A workgroup's waves load a stage of keys together, each 16 keys of up to 128 columns. With many rows, each
// has 16.
constexpr int attention_waves(int width, int rows) {
  return width > 256 || rows > 64 ? 8 : 4;
}

// [rows, heads, width], with strides in bytes.
struct Heads {
  u8* data;
  u64 head_stride;
  u32 row_stride;
};

// The offsets, and how the work is divided. See schedule.h.
struct Batch {
  const i32* kv_indptr;
  const i32* qo_indptr;  // null in decode
  u32 qo_words;          // of each entry, of which only the first is read
  u32 requests;
  u32 listed;  // the length of kv_indices
  u32 tokens;
  u32 max_new;
  u32 log2_of_stage_keys;
  u32 is_split;
  Divisor ranges;
  Divisor group;  // query heads for each key head
  Divisor key_heads;
};

// Where finished rows go, and the parts of the others.
struct Output {
  Heads out;
  const void* sinks;
  FloatFormat sink_format;
  u32 part_rows;      // for each key head in a part
  float* part_sums;   // [2 * ranges, key heads, part_rows, width]
  float* part_norms;  // the same, with a `Norm` in place of the width
};

// A score in base 2 is `outer * tanh(inner * product)`, or `inner * product` if `outer` is 0.
struct Scoring {
  float inner_for_cached;
  float inner_for_new;
  float outer;
  float v_scale;
  i32 window;
};

struct AttentionArgs {
  Batch batch;
  Divisor row_blocks;  // of each request if the work is split, and otherwise of the batch
  Heads q;
  Heads k_cache;
  Heads v_cache;
  const i64* kv_indices;
  u32 last_slot;
  u32 is_cache_fp8;
  Scoring scoring;
  Heads k;
  Heads v;
  const u8* mask;
  const i64* mask_indptr;
  u64 last_of_mask;
  Output output;
};

struct MergeArgs {
  Batch batch;
  Output output;
  u32 log2_of_lanes;  // that share the parts of one run
  u32 log2_of_runs;   // in a head
  Divisor request_rows;
  FloatFormat format;
};

}  // namespace sglk
