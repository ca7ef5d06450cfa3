// topk_softmax and topk_sigmoid. A group of lanes ranks a row in registers, and weights are then worked out
// for the chosen experts alone.
#include "kernel_sources/moe/choices.h"
#include "kernel_sources/moe/ranked_row.h"
#include "kernel_sources/moe/row_group.h"

namespace sglk {

template <class T, int kLanes, int kSlots>
SGLK_DEVICE void choose_experts(const GateArgs& args) {
  using Group = RowGroup<kLanes, kSlots>;
  // Groups past the end repeat the last row, since their waves need them, and write nothing.
  const u32 wanted = block_index() * (kGateThreads / kLanes) + Group::index();
  const u32 row = minimum(wanted, args.rows - 1);
  RankedRow<Group> ranked = rank_row<Group>(args, row_at<T>(args, row));
  write_choices<Group, T>(args, row, ranked.ranking, ranked.sum,
                          row == wanted && Group::lane() < Group::kBatch);
}

}  // namespace sglk
