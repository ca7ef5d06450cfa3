// The second launch of sampling. It finishes a row that is greedy, has no filter, or has few tokens that
// might be kept. Every part of a row comes to the same verdict: part 0 then finishes it, or else all count a
// histogram.
#include "kernel_sources/sampling/candidates.h"
#include "kernel_sources/sampling/histogram.h"
#include "kernel_sources/sampling/threshold.h"

namespace sglk {
namespace sampling {

constexpr u32 kNoTopK = ~0U;

// Lighter tokens, all together, count for less than rounding does.
constexpr float kNegligible = 0x1p-44F;

// With values that mean "no such filter" made alike.
struct Filters {
  template <class Row>
  SGLK_DEVICE Filters(const Row& row, float temperature) {
    const SamplingArgs& args = row.args;
    // Both halves of an int64, or an int32 twice, so that no wait comes between the loads.
    u32 low = args.top_k_value, high = 0;
    if (args.top_k) {
      const u32* words = static_cast<const u32*>(args.top_k) + (block_index_y() << args.top_k_is_i64);
      low = load(words);
      high = load(words + args.top_k_is_i64);
    }
    top_p = row.setting(args.top_p, args.top_p_value);
    min_p = row.setting(args.min_p, 0.0F);
    issue_loads();
    top_p = minimum(top_p, 1.0F);
    min_p = maximum(min_p, 0.0F);
    const u32 k = args.top_k_is_i64 && high != 0 ? 0 : low;  // a negative one is large here
    top_k = k >= 1 && k < args.vocabulary ? k : kNoTopK;
    if (temperature <= 0.0F || top_p <= 0.0F || min_p > 1.0F) top_k = 1;
    if (top_k == 1) top_p = 1.0F;
  }

  SGLK_DEVICE bool depend_on_order() const { return top_k != kNoTopK || top_p < 1.0F; }
  SGLK_DEVICE bool keep_all() const { return !depend_on_order() && min_p == 0.0F; }

  u32 top_k;
  float top_p;
  float min_p;
};

struct SparseLds {
  static constexpr u32 kMaxSegmentsRead = 512;

  union {
    SummaryBin summary_bins[kThreads];
    Candidate candidates[kMaxCandidates];
    OwnBins histogram[kThreads];
  };
  u16 segments[kMaxSegmentsRead];
  u32 segment_count;
  u32 candidate_count;
};

// Lists the tokens from `threshold` up, and returns their number: more than kMaxCandidates if they do not
// fit, or lie in too many segments.
template <class Row>
SGLK_DEVICE u32 list_candidates(const Row& row, const SpanSummaries& span, u32 threshold, SparseLds& lds) {
  const float least = from_order_key(threshold);
#pragma unroll
  for (int i = 0; i < kSpanSegments; ++i) {
    if (span[i].largest < least) continue;
    const u32 at = atomic_add<Scope::kBlock>(&lds.segment_count, 1U);
    if (at < lds.kMaxSegmentsRead) lds.segments[at] = thread_index() * kSpanSegments + i;
  }
  block_barrier();
  const u32 segments = uniform(lds.segment_count);
  if (segments > lds.kMaxSegmentsRead) return kMaxCandidates + 1;

  bool has_room = true;
#pragma unroll 1
  for (u32 i = thread_index() / kChunkLanes; i < segments && has_room; i += kSegmentsAtOnce) {
    row.for_each_chunk(lds.segments[i], [&](const Chunk& x, u32 token) {
      u32 chosen = 0;
#pragma unroll
      for (int j = 0; j < kLaneTokens; ++j) chosen |= u32{x[j] >= least} << j;
      has_room &= append_ranks<Row>(lds.candidates, lds.candidate_count, chosen, x, token);
    });
  }
  block_barrier();
  return uniform(lds.candidate_count);
}

template <class Row, class Weights>
SGLK_DEVICE void finish_from_list(const Row& row, const Weights& weights, u32 size, Limits limits,
                                  float uniform_draw, Candidate* list) {
  HeldCandidates held = hold_candidates(size, weights, [=](u32 i) { return list[i].rank; });
  const Cut cut = last_kept(held, size, limits, list);
  if (row.is_renormalized()) {
    const u64 weight = weight_from_key(held, key_of(cut.rank));
    if (thread_index() == 0) row.store_renormalization(weights.largest(), key_of(cut.rank), weight);
    return;
  }

  // The draw is the same search, in the order of ids.
#pragma unroll
  for (Candidate& each : held.items)
    each = each.rank >= cut.rank ? Candidate{rank_of(0, token_of(each.rank)), each.tally} : Candidate{};
  const Cut drawn = last_kept(held, size, {share_of(cut.weight, uniform_draw), kNoTopK}, list);
  if (thread_index() == 0) row.store_token(token_of(drawn.rank));
}

template <class Row>
SGLK_DEVICE u32 lowest_key_with_weight(const Row& row) {
  SGLK_SHARED WaveResults<u32, kThreads> lds;
  const float smallest = fold(load_span(row.work->smallest, row.args.segments, infinity()), Minimum{});
  return uniform(block_reduce(order_key(smallest), Minimum{}, lds));
}

}  // namespace sampling

template <class T, bool kProbs>
SGLK_DEVICE void sample_sparse_rows(const SamplingArgs& args) {
  using namespace sampling;
  SGLK_SHARED SparseLds lds;
  SGLK_SHARED WaveResults<u32, kThreads> largest_lds;
  SGLK_SHARED WaveResults<u64, kThreads> weight_lds;
  const Row<T, kProbs> row(args);
  if (args.is_second_round) {
    const Plan left = uniform(load_struct(&row.work->plan));
    if (!left.is_finished) add_to_histogram(row, left.counted.keys, lds.histogram);
    return;
  }
  const float nothing = Weights<kProbs>::nothing();
  const SpanSummaries span = load_span(row.work->summaries, args.segments, Summary{nothing, 0.0F});
  const float temperature = row.temperature(), uniform_draw = row.uniform_draw();
  const Filters filters(row, temperature);
  const bool is_first_part = block_index() == 0, is_leader = is_first_part && thread_index() == 0;
  lds.summary_bins[thread_index()] = {0, 0, 0, ~0U};
  if (thread_index() == 0) lds.segment_count = lds.candidate_count = 0;
  if (is_leader) store(&row.work->plan.is_finished, 1U);

  const u32 span_key = order_key(fold(map([](Summary each) { return each.largest; }, span), Maximum{}));
  const u32 top_key = uniform(block_reduce(span_key, Maximum{}, largest_lds));
  const Weights<kProbs> weights(from_order_key(top_key), inverse_of(temperature));
  if (weights.largest() == nothing) {
    if (is_leader)
      row.is_renormalized() ? row.store_renormalization(nothing, order_key(infinity()), 1)
                            : row.store_token(0);
    return;
  }

  const u64 span_weight = fixed_point(
      fold(map([&](Summary each) { return weights.rescaled(each.weight, each.largest); }, span), Sum{}));
  const bool is_greedy = filters.top_k == 1;
  if ((is_greedy || filters.keep_all()) && !row.is_renormalized()) {
    if (is_first_part) {
      draw_from_spans(row, weights, is_greedy ? span_key == top_key : span_weight,
                      lowest_rank_of(is_greedy ? top_key : 0), is_greedy ? 0.0F : uniform_draw);
    }
    return;
  }

  Plan plan{};
  plan.limits = {~u64{0}, filters.top_k};
  plan.largest = weights.largest();
  if (filters.top_p < 1.0F || filters.keep_all())
    plan.total_weight = uniform(block_reduce(span_weight, Sum{}, weight_lds));
  if (filters.top_p < 1.0F) plan.limits.weight = share_of(plan.total_weight, filters.top_p);
  // Renormalizing stops at the token that reaches top-p, and must keep even the lightest that top-k does.
  if (row.is_renormalized() && plan.limits.weight > 0) --plan.limits.weight;
  const u32 floor = weights.key_at(row.is_renormalized() && filters.top_p == 1.0F ? 0.0F : kNegligible);
  if (filters.keep_all()) {
    if (is_leader) row.store_renormalization(weights.largest(), floor, plan.total_weight);
    return;
  }

  plan.threshold = maximum(floor, weights.key_at(filters.min_p));
  if (filters.depend_on_order())
    plan.threshold =
        find_threshold(span, weights, plan, plan.threshold, 1 << args.log2_segment_tokens, lds.summary_bins);
  const u32 candidates = list_candidates(row, span, plan.threshold, lds);
  if (candidates <= kMaxCandidates) {
    if (is_first_part) finish_from_list(row, weights, candidates, plan.limits, uniform_draw, lds.candidates);
    return;
  }

  // Top-p needs the weight below the threshold too. With min-p alone, the threshold is the cut.
  plan.counted = {{plan.threshold, plan.threshold}, 0, plan.total_weight};
  if (filters.depend_on_order()) {
    plan.counted.keys = {maximum(filters.top_p < 1.0F ? floor : plan.threshold, lowest_key_with_weight(row)),
                         top_key};
    add_to_histogram(row, plan.counted.keys, lds.histogram);
  }
  if (is_leader) store_struct(&row.work->plan, plan);
}

}  // namespace sglk
