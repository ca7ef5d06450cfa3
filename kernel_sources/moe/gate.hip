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
  for (int i = 0; i < kSlots; ++i) sum += exponential(scores[i] - highest);
  return group.reduce(sum, Sum{});
}

template <class T, int kLanes, int kSlots>
SGLK_DEVICE void choose_experts(const GateArgs& args) {
  // Choices are dealt to this many lanes at a time: a DPP row, if the group has one.
  constexpr u32 kBatch = kLanes == kWholeBlock || kLanes > 16 ? 16 : kLanes;
  const RowGroup<kLanes> group(args);
  const bool is_softmax = args.gate == Gate::kSoftmax;

  // Groups past the end repeat the last row, since their waves need them, and write nothing.
  const u32 row = minimum(group.row(), args.rows - 1);
  const T* logits = static_cast<const T*>(args.logits) + row * args.logits_stride;
  const auto part = args.packed
                        ? load_row_part<T, kSlots, gate_pack_size(kSlots, sizeof(T))>(args, logits, group)
                        : load_row_part<T, kSlots, 1>(args, logits, group);

  Ranking<RowGroup<kLanes>, kSlots> ranking(group, part.ids, args.id_bits);
  float whole = kSigmoidScale;
  const bool needs_whole_row = is_softmax && !args.renormalize;
  if (sizeof(T) == 2 && !args.bias && args.cap == 0.0F && !needs_whole_row) {
    if constexpr (sizeof(T) == 2) ranking.start_with_halves(part.logits);
  } else {
    const auto scores = scores_of(part, args);
    const float highest = ranking.start(scores);
    if (needs_whole_row) whole = sum_of_exponentials(group, scores, highest);
  }

  const u32 place = group.lane() % kBatch;
  const bool writes = group.row() < args.rows && group.lane() < kBatch;
  const u64 first_output = u64{row} * args.choices + place;
  float* const weights = args.weights + first_output;
  float highest = 0.0F, weight = 0.0F, chosen = 0.0F;
  u32 done = 0;
  while (true) {
    const u32 count = minimum(args.choices - done, kBatch);
    u32 key = ~0U;
#pragma unroll 1
    for (u32 i = 0; i < count; ++i) {
      const u32 next = ranking.next_key();
      if (i == place) key = next;
    }
    const u32 expert = ranking.id_of(key);
    float logit = widen(load(logits + expert));
    if (writes && place < count) store(args.experts + first_output + done, static_cast<i32>(expert));
    if (is_softmax) {
      if (args.cap != 0.0F) logit = soft_capped(logit, args);
      if (args.bias) logit += load(args.bias + expert);
      if (done == 0) highest = shuffle(logit, lane_index() - place);
      weight = exponential(logit - highest);
    } else {
      weight = scaled_sigmoid(logit);
    }
    if (place < count) chosen += weight;
    if (done + count == args.choices) break;
    if (writes) store(weights + done, weight);  // until the sum is known
    done += kBatch;
  }

  if (args.renormalize) whole = wave_reduce<kBatch>(chosen, Sum{});
  if (!writes) return;
  if (done + place < args.choices) store(weights + done, share_of(weight, whole));
#pragma unroll 1
  for (u32 i = 0; i < done; i += kBatch) store(weights + i, share_of(load(weights + i), whole));
}

}  // namespace sglk
