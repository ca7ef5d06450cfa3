// topk_softmax and topk_sigmoid.
//
// 1. A group of 4 to 64 lanes loads a row of logits into registers, and turns them into scores (gate_row.h).
// 2. Each score is packed with its expert's id into one key. A wave reduction per choice then finds the
//    largest key below the last (ranking.h), and hands choice i to lane i.
// 3. Those lanes compute the weights of the chosen experts alone, and store them (choices.h).
#include "kernel_sources/common/row.h"
#include "kernel_sources/moe/choices.h"
#include "kernel_sources/moe/gate_layout.h"
#include "kernel_sources/moe/ranked_row.h"

namespace sglk {

template <int kLanes, int kSlots>
SGLK_DEVICE void choose_experts(const GateArgs& args) {
  constexpr int kRowLanes = gate_lanes(kLanes, kSlots, kWaveSize);
  using Layout = GateLayout<kRowLanes, kLanes * kSlots / kRowLanes>;
  const RowGroup<kRowLanes> group(args.grid);
  RankedRow<Layout> ranked = rank_row<Layout>(args, row_at(args, group.row));
  write_choices<Layout>(args, group.row, ranked.ranking, ranked.sum,
                        !group.is_spare && group.lane < Layout::kBatch);
}

}  // namespace sglk
