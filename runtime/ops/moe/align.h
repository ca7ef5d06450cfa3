// Sorts the pairs of a token and a choice by expert, for other operators.
#pragma once

#include "runtime/operator/call.h"

namespace sglk {

// In scratch memory. Each expert's pairs fill whole blocks, which end with the number of pairs as padding.
struct SortedPairs {
  const i32* pairs;
  const i32* block_experts;
  const i32* count;  // of slots in use
  int64_t most_blocks;
};

// Pairs with an id outside `0..experts - 1` are left out.
SortedPairs sort_pairs(Call& call, const i32* ids, int64_t count, int64_t experts, int block_size);

}  // namespace sglk
