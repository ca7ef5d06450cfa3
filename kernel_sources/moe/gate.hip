// topk_softmax and topk_sigmoid. A group of lanes ranks a row in registers; weights are then worked out for
// the chosen experts alone, one in each lane.
#include "kernel_sources/moe/gate_row.h"
#include "kernel_sources/moe/ranking.h"
#include "kernel_sources/moe/row_group.h"

namespace sglk {

template <class Group, int kSlots>
SGLK_DEVICE float sum_of_exponentials(const Group& group, const Pack<float, kSlots>& scores, float highest) {
  float sum = 0.0F;
#pragma unroll
  for (int i = 0; i < kSlots; ++i) sum += exponential(without_nan(scores[i]) - highest);
  return group.reduce(sum, Sum{});
}

// Up to a factor that the whole row shares. `highest` is taken from the first batch.
template <class T, class Group>
SGLK_DEVICE float weight_of(const GateArgs& args, const Group& group, const T* logits, u32 expert,
                            bool is_first, float& highest) {
  float logit = widen(load(logits + expert));
  if (args.gate == Gate::kSigmoid) return scaled_sigmoid(logit);
  if (!args.ranks_halves) {
    if (args.cap != 0.0F) logit = soft_capped(logit, args);
    if (args.bias) logit += load(args.bias + expert);
  }
  const float first_of_batch = group.from_place(logit, 0);
  highest = is_first ? first_of_batch : highest;
  return exponential(logit - highest);
}

template <class T, int kLanes, int kSlots>
SGLK_DEVICE void choose_experts(const GateArgs& args) {
  using Group = RowGroup<kLanes, kSlots>;
  const Group group(args);

  // Groups past the end repeat the last row, since their waves need them, and write nothing.
  const u32 row = minimum(group.row(), args.rows - 1);
  const auto* logits =
      reinterpret_cast<const T*>(static_cast<const u8*>(args.logits) + u64{row} * args.row_bytes);
  const auto part = args.packed
                        ? load_row_part<T, kSlots, gate_pack_size(kSlots, sizeof(T))>(args, logits, group)
                        : load_row_part<T, kSlots, 1>(args, logits, group);

  Ranking<Group, kSlots> ranking(group, part.tags);
  float whole = kSigmoidScale;
  if (sizeof(T) == 2 && args.ranks_halves) {
    if constexpr (sizeof(T) == 2) ranking.start_with_halves(part.logits);
  } else {
    const auto scores = scores_of(part, args);
    const float highest = ranking.start(scores);
    if (args.gate == Gate::kSoftmax && !args.renormalize) whole = sum_of_exponentials(group, scores, highest);
  }

  const bool writes = group.row() < args.rows && group.lane() < Group::kBatch;
  const u32 first_output = row * args.choices + group.place();
  float highest = 0.0F, weight = 0.0F, chosen = 0.0F;
  u32 output = first_output, expert = 0, left = args.choices;
  while (true) {
    const u32 listed = ranking.next_batch(minimum(left, Group::kBatch));
    expert = group.place() < left ? listed : 0;
    weight = weight_of(args, group, logits, expert, output == first_output, highest);
    chosen += group.place() < left ? weight : 0.0F;
    if (left <= Group::kBatch) break;
    if (writes) {
      store(args.experts + output, static_cast<i32>(expert));
      store(args.weights + output, weight);  // until the sum is known
    }
    output += Group::kBatch;
    left -= Group::kBatch;
  }

  if (args.renormalize) whole = wave_reduce<Group::kBatch>(chosen, Sum{});
  if (writes && group.place() < left) {
    store(args.experts + output, static_cast<i32>(expert));
    store(args.weights + output, share_of(weight, whole));
  }
#pragma unroll 1
  for (u32 i = first_output; writes && i < output; i += Group::kBatch) {
    store(args.weights + i, share_of(load(args.weights + i), whole));
  }
}

}  // namespace sglk
