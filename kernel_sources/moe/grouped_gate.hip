// grouped_topk_sigmoid: the best experts of the best groups.
//
// 1. 32 lanes hold a row. Each group of experts has lanes of its own, and each lane kSlots of them.
// 2. A group's lanes find its two best scores, and count the groups that beat their sum. If too many do, its
//    scores become -inf.
// 3. `Ranking` lists the best experts, and lane i weighs and stores choice i.
#include "kernel_sources/common/any_float.h"
#include "kernel_sources/common/row.h"
#include "kernel_sources/moe/gate_layout.h"
#include "kernel_sources/moe/grouped_gate_args.h"
#include "kernel_sources/moe/ranking.h"

namespace sglk {

// Scores are halved and then kept above this. So two can be added, and an expert whose score is -inf or NaN
// still ranks above those of the groups that were dropped.
constexpr float kLowestScore = -0x1.fffffep127F;

template <int kSlots>
struct OwnExperts {
  Floats<kSlots> scores;
  Pack<u32, kSlots> tags;  // for `Ranking`
};

// Which of a group's experts a lane holds. The group's lanes take turns, so that their loads coalesce.
struct GroupShare {
  u32 start;
  u32 end;
  u32 lane;
  u32 lanes;
};

// Slots past the group's end get -inf.
template <class Layout, int kRun, class T>
SGLK_DEVICE OwnExperts<Layout::kSlots> load_experts(const GroupedGateArgs& args, const T* logits,
                                                    GroupShare share) {
  constexpr int kSlots = Layout::kSlots, kRuns = kSlots / kRun;
  const auto start_of = [&](int run) { return share.start + (run * share.lanes + share.lane) * kRun; };
  Pack<Pack<T, kRun>, kRuns> logit_runs;
  Pack<Floats<kRun>, kRuns> bias_runs;
#pragma unroll
  for (int i = 0; i < kRuns; ++i) {
    const u32 start = minimum(start_of(i), share.end - kRun);
    logit_runs[i] = load_pack<kRun>(offset_by(logits, start));
    bias_runs[i] = load_pack<kRun>(offset_by(args.bias, start));
  }
  issue_loads();
  const auto x = widen(join(logit_runs), args.format), biases = join(bias_runs);
  OwnExperts<kSlots> own;
#pragma unroll
  for (int i = 0; i < kSlots; ++i) {
    const float half_sigmoid = fast_reciprocal(fma(2.0F, fast_exp2(-kLog2E * x[i]), 2.0F));
    const float score = maximum(fma(0.5F, biases[i], half_sigmoid), kLowestScore);
    const u32 start = start_of(i / kRun);
    own.scores[i] = start < share.end ? score : -infinity();
    own.tags[i] = Layout::kIdMask - start - i % kRun;
  }
  return own;
}

struct BestTwo {
  float best;
  float second;
};

SGLK_DEVICE BestTwo merged(BestTwo a, BestTwo b) {
  return {maximum(a.best, b.best), maximum(minimum(a.best, b.best), maximum(a.second, b.second))};
}

// A butterfly over `lanes` neighbouring lanes, which starts with the exchange at distance kBit.
template <int kBit = 1>
SGLK_DEVICE BestTwo merged_across(BestTwo two, u32 lanes) {
  if constexpr (kBit < kGroupedGateLanes / 2) {
    if (kBit < lanes) return merged_across<2 * kBit>(merged(two, shuffle_xor<kBit>(two)), lanes);
  }
  return two;
}

template <int kSlots>
SGLK_DEVICE bool is_in_a_kept_group(const GroupedGateArgs& args, const Floats<kSlots>& scores, u32 lane) {
  const u32 shift = args.log2_group_lanes, group_lanes = 1 << shift;
  const auto sorted = [](const Floats<2>& pair) {
    return BestTwo{maximum(pair[0], pair[1]), minimum(pair[0], pair[1])};
  };
  const BestTwo two = merged_across(fold(map(sorted, split<kSlots / 2>(scores)), merged), group_lanes);
  const float own = two.second <= kLowestScore ? -infinity() : two.best + two.second;

  // A group's lanes share out the other groups, two each at a time, and ballots add up their verdicts.
  const u32 group = lane >> shift, in_group = lane & (group_lanes - 1), first_lane = lane_index() - lane;
  u32 beaten_by = 0, first = 0;
#pragma unroll 1
  do {
#pragma unroll
    for (int i = 0; i < 2; ++i, first += group_lanes) {
      const u32 other = first + in_group;
      const float score = shuffle(own, first_lane + (other << shift) % kGroupedGateLanes);
      const bool is_better = other < args.groups && (other < group ? score >= own : score > own);
      beaten_by +=
          popcount(static_cast<u32>(ballot(is_better) >> (lane_index() - in_group)) << (32 - group_lanes));
    }
  } while (first < args.groups);
  return beaten_by < args.kept_groups;
}

template <int kSlots>
SGLK_DEVICE void choose_from_groups(const GroupedGateArgs& args) {
  using Layout = GateLayout<kGroupedGateLanes, kSlots>;
  const RowGroup<kGroupedGateLanes> row(args.grid);
  const void* const logits = args.logits.at<u8>(row.row, 0);
  const i32 valid_rows = args.valid_rows ? load(args.valid_rows) : 0x7FFFFFFF;

  // Where the number of groups is no power of two, the last lanes have none, and start past the last expert.
  const u32 group = row.lane >> args.log2_group_lanes, in_group = row.lane - (group << args.log2_group_lanes);
  const GroupShare share{group * args.group_size, minimum(group + 1, args.groups) * args.group_size, in_group,
                         1U << args.log2_group_lanes};
  const auto load_as = [&](const auto* typed) {
    return args.aligned ? load_experts<Layout, gate_pack_size(kSlots, sizeof(*typed))>(args, typed, share)
                        : load_experts<Layout, 1>(args, typed, share);
  };
  auto [scores, tags] = args.format == FloatFormat::kF32 ? load_as(static_cast<const float*>(logits))
                                                         : load_as(static_cast<const AnyHalf*>(logits));
  if (args.groups > 1)
    scores = select(is_in_a_kept_group(args, scores, row.lane), scores, splat<kSlots>(-infinity()));

  Ranking<Layout> ranking(tags);
  ranking.start(scores);
  u32 expert = 0, done = 0;
#pragma unroll 1
  do {
    const u32 listed = ranking.next_batch(minimum(args.choices - done, Layout::kBatch));
    expert = row.lane >= done ? listed : expert;
    done += Layout::kBatch;
  } while (done < args.choices);

  const bool is_routed = row.lane < args.choices;
  float weight = sigmoid(load_float(logits, is_routed ? expert : 0, args.format));
  weight = is_routed ? weight : 0.0F;
  if (args.renormalize) {
    float sum = wave_reduce<8>(weight, Sum{});
    if (args.choices > 8) sum = wave_reduce<kGroupedGateLanes, 8>(sum, Sum{});
    weight = fraction_of(weight, sum + 1e-20F);
  }
  if (row.is_spare || row.lane >= args.columns) return;
  const bool is_padding = static_cast<i32>(row.row) >= valid_rows;
  const u32 shared_expert = args.groups * args.group_size + row.lane - args.choices;
  const u64 at = u64{row.row} * args.columns + row.lane;
  store(args.experts + at, static_cast<i32>(is_padding ? 0 : is_routed ? expert : shared_expert));
  store(args.weights + at, is_padding ? 0.0F : is_routed ? weight * args.routed_scale : args.shared_weight);
}

}  // namespace sglk
