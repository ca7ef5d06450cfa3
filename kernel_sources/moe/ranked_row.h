#pragma once

#include "kernel_sources/moe/gate_row.h"
#include "kernel_sources/moe/ranking.h"

namespace sglk {

template <class Layout>
struct RankedRow {
  Ranking<Layout> ranking;
  // For a softmax that is not renormalized: the highest score, and the sum of exp(score - highest).
  float highest;
  float sum;
};

template <class Layout>
SGLK_DEVICE RankedRow<Layout> rank_row(const GateArgs& args, const Row& row) {
  const auto part = load_row_part<Layout>(args, row);
  RankedRow<Layout> ranked{Ranking<Layout>(part.tags), 0.0F, 0.0F};
  if (args.ranks_halves) {
    ranked.ranking.start_with_halves(part.halves());
    return ranked;
  }

  const auto scores = scores_of(args, part);
  ranked.ranking.start(scores);
  if (args.gate == Gate::kSoftmax && !args.renormalize) {
    ranked.highest = ranked.ranking.highest();
#pragma unroll
    for (int i = 0; i < Layout::kSlots; ++i) ranked.sum += fast_exp(without_nan(scores[i] - ranked.highest));
    ranked.sum = wave_reduce<Layout::kLanes>(ranked.sum, Sum{});
  }
  return ranked;
}

}  // namespace sglk
