#pragma once

#include "kernel_sources/moe/gate_row.h"
#include "kernel_sources/moe/ranking.h"

namespace sglk {

template <class Group>
struct RankedRow {
  Ranking<Group> ranking;
  // For a softmax that is not renormalised: the highest score, and the sum of exp(score - highest).
  float highest;
  float sum;
};

template <class Group, class T>
SGLK_DEVICE RankedRow<Group> rank_row(const GateArgs& args, const Row<T>& row) {
  const auto part = args.packed ? load_row_part<Group, gate_pack_size(Group::kSlots, sizeof(T))>(row)
                                : load_row_part<Group, 1>(row);
  RankedRow<Group> ranked{Ranking<Group>(part.tags), 0.0F, 0.0F};
  if constexpr (sizeof(T) == 2) {
    if (args.ranks_halves) {
      ranked.ranking.start_with_halves(part.logits);
      return ranked;
    }
  }

  const auto scores = scores_of(args, part);
  ranked.highest = ranked.ranking.start(scores);
  if (args.gate == Gate::kSoftmax && !args.renormalize) {
#pragma unroll
    for (int i = 0; i < Group::kSlots; ++i)
      ranked.sum += exponential(without_nan(scores[i] - ranked.highest));
    ranked.sum = wave_reduce<Group::kLanes>(ranked.sum, Sum{});
  }
  return ranked;
}

}  // namespace sglk
