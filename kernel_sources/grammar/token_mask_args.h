#pragma once

#include "kernel_sources/common/divisor.h"

namespace sglk {

constexpr int kTokenMaskThreads = 128, kTokenMaskPacksPerThread = 4;

// Strides count elements.
struct TokenMaskArgs {
  void* logits;
  const u32* mask;
  const i32* selected_rows;  // null for all of them
  i64 logits_stride;
  i64 mask_stride;
  u32 first_selection;
  u32 rows;
  u32 tokens;          // that the mask covers
  u32 minus_infinity;  // in every element of a word
  Divisor blocks_per_row;
};

struct FewTokensArgs {
  void* logits;
  const u32* mask;
  i64 logits_stride;
  i64 mask_stride;
  u32 last_pack_token;
  u32 minus_infinity;
};

}  // namespace sglk
