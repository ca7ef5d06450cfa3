// Weighs a row's chosen experts, one in each lane, and writes them.
#pragma once

#include "kernel_sources/moe/gate_row.h"

namespace sglk {

// Up to a factor that the whole row shares. `highest` is taken from the first batch.
template <class Layout>
SGLK_DEVICE float weight_of(const GateArgs& args, const Row& row, u32 expert, bool is_first_batch,
                            float& highest) {
  const auto logit = [&] { return load_float(row.logits, expert, args.format); };
  if (args.gate == Gate::kSigmoid) return scaled_sigmoid(logit());
  const float score = args.ranks_halves ? logit() : score_of(args, row, expert);
  const float first_of_batch = Layout::from_place(score, 0);
  highest = is_first_batch ? first_of_batch : highest;
  return fast_exp(score - highest);
}

// `source` lists the experts as `Ranking` does. `row_sum` counts only for a softmax that is not renormalized.
template <class Layout, class Source>
SGLK_DEVICE void write_choices(const GateArgs& args, u32 row_index, Source& source, float row_sum,
                               bool writes) {
  const Row row = row_at(args, row_index);
  const u32 first_output = row_index * args.choices + Layout::place();
  float highest = 0.0F, weight = 0.0F, chosen_sum = 0.0F;
  u32 output = first_output, expert = 0, left = args.choices;
  while (true) {
    const u32 listed = source.next_batch(minimum(left, Layout::kBatch));
    expert = Layout::place() < left ? listed : 0;
    weight = weight_of<Layout>(args, row, expert, output == first_output, highest);
    chosen_sum += Layout::place() < left ? weight : 0.0F;
    if (left <= Layout::kBatch) break;
    if (writes) {
      store(args.experts + output, static_cast<i32>(expert));
      store(args.weights + output, weight);  // until the sum is known
    }
    output += Layout::kBatch;
    left -= Layout::kBatch;
  }

  float whole = args.gate == Gate::kSigmoid ? kSigmoidScale : row_sum;
  if (args.renormalize) whole = wave_reduce<Layout::kBatch>(chosen_sum, Sum{});
  if (writes && Layout::place() < left) {
    store(args.experts + output, static_cast<i32>(expert));
    store(args.weights + output, fraction_of(weight, whole));
  }
#pragma unroll 1
  for (u32 i = first_output; writes && i < output; i += Layout::kBatch) {
    store(args.weights + i, fraction_of(load(args.weights + i), whole));
  }
}

}  // namespace sglk
