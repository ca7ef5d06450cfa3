#pragma once

#include "kernel_sources/moe/gate_row.h"
#include "kernel_sources/moe/ranking.h"
#include "kernel_sources/moe/short_ranking.h"

namespace sglk {

template <class Layout>
struct RankedRow {
  static constexpr bool kIsShort = Layout::kLanes * Layout::kSlots <= 16;
  using Order = Conditional<kIsShort, ShortRanking<Layout>, Ranking<Layout>>;

  Order ranking;
  // For a softmax that is not renormalized: the highest score, and the sum of exp(score - highest).
  float highest;
  float sum;
};

template <class Layout, class T>
SGLK_DEVICE RankedRow<Layout> rank_row(const GateArgs& args, const Row<T>& row) {
  const auto part = args.aligned ? load_row_part<Layout, gate_pack_size(Layout::kSlots, sizeof(T))>(row)
                                 : load_row_part<Layout, 1>(row);
  using Ranked = RankedRow<Layout>;
  Ranked ranked{typename Ranked::Order(part.tags), 0.0F, 0.0F};
  if constexpr (sizeof(T) == 2 && !Ranked::kIsShort) {
    if (args.ranks_halves) {
      ranked.ranking.start_with_halves(part.logits);
      return ranked;
    }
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
