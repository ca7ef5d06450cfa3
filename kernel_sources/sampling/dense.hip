// The third launch of sampling, for rows with too many candidates for a list.
//
// The histogram gives a narrow band of keys. The parts scan the row against it, and the last to finish checks
// that the cut lies in the band. It nearly always does, and the band is either short enough to list or all
// one value. Otherwise that workgroup narrows the search, for the next launch or else for itself alone.
#include "kernel_sources/sampling/band.h"
#include "kernel_sources/sampling/draw.h"
#include "kernel_sources/sampling/histogram.h"

namespace sglk {
namespace sampling {

// The whole row against a band, and this thread's span of it.
struct Scan {
  BandTotals row;
  u64 weight_above;
  u64 span_weight_above;
  u32 span_count_within;
};

template <class Row>
SGLK_DEVICE Scan gather_scan(const Row& row, u32 parts) {
  SGLK_SHARED WaveResults<u64, kThreads> lds;
  const auto span = load_span(row.work->segment_totals, row.args.segments, SegmentTotals{});
  Scan scan;
  scan.row = totals_of_parts(row.work, parts);
  scan.span_weight_above =
      fixed_point(fold(map([](SegmentTotals each) { return each.weight_above; }, span), Sum{}));
  scan.span_count_within = fold(map([](SegmentTotals each) { return each.count_within; }, span), Sum{});
  scan.weight_above = uniform(block_reduce(scan.span_weight_above, Sum{}, lds));
  return scan;
}

// Returns false if the cut can be settled from this scan.
SGLK_DEVICE bool narrow_bracket(Bracket& bracket, KeyRange band, const Scan& scan, const Plan& plan) {
  // The total was summed in another order. Without some slack, the search would chase that difference.
  const u64 slack = plan.total_weight >> 21;
  const u32 count = scan.row.count_above + scan.row.count_within;
  const u64 weight = scan.weight_above + scan.row.weight_within;
  const KeyRange within = scan.row.keys_within;
  if (band.high < bracket.keys.high &&
      !plan.limits.admit(scan.row.count_above, scan.weight_above - minimum(slack, scan.weight_above))) {
    bracket = {{band.high + 1, bracket.keys.high}, bracket.count_above, scan.weight_above};
  } else if (band.low > maximum(bracket.keys.low, plan.threshold) &&
             plan.limits.admit(count, weight + slack)) {
    bracket = {{bracket.keys.low, band.low - 1}, count, bracket.weight_from_low};
  } else if (scan.row.count_within > kMaxCandidates && within.low != within.high) {
    bracket = {within, scan.row.count_above, weight};
  } else {
    return false;
  }
  return true;
}

SGLK_DEVICE void prepare_next_round(Workspace* work, const Bracket& bracket) {
  store_pack(work->histogram + fresh_thread_index() * kThreadBins, OwnBins{});
  if (fresh_thread_index() > 0) return;
  store_struct(&work->plan.counted, bracket);
  store_pack(&work->candidate_count, Pack<u32, 2>{});  // and `finished_parts`
}

// These two return the last token kept, with the weight kept within the band: for renormalizing that of the
// row, ties included, and otherwise that of this thread's span.
template <class Row, class Weights>
SGLK_DEVICE Cut cut_in_list(const Row& row, const Weights& weights, u32 size, Limits limits,
                            Candidate* list) {
  constexpr u32 kLowBits = 21;  // a weight is added in two halves, as 64-bit atomic operations can be slow
  SGLK_SHARED u32 halves[kThreads][2];
  halves[thread_index()][0] = halves[thread_index()][1] = 0;
  const HeldCandidates held =
      hold_candidates(size, weights, [&](u32 i) { return load(row.work->candidates + i); });
  const u64 rank = last_kept(held, size, limits, list).rank;
  if (row.is_renormalized()) return {rank, weight_from_key(held, key_of(rank))};

#pragma unroll
  for (const Candidate& each : held.items) {
    if (each.rank < rank) continue;
    u32* const of_span = halves[token_of(each.rank) >> (row.args.log2_segment_tokens + kLog2SpanSegments)];
    atomic_add<Scope::kBlock>(of_span, static_cast<u32>(each.tally.weight() % (1 << kLowBits)));
    atomic_add<Scope::kBlock>(of_span + 1, static_cast<u32>(each.tally.weight() >> kLowBits));
  }
  block_barrier();
  return {rank, halves[thread_index()][0] + (u64{halves[thread_index()][1]} << kLowBits)};
}

template <class Row, class Weights>
SGLK_DEVICE Cut cut_in_ties(const Row& row, const Weights& weights, const Scan& scan, Limits limits) {
  SGLK_SHARED WaveResults<u32, kThreads> lds;
  const u32 key = scan.row.keys_within.low;
  const float weight = weights(from_order_key(key));
  if (row.is_renormalized()) return {lowest_rank_of(key), fixed_point(weight * scan.row.count_within)};

  const float fitting = divide(from_fixed_point(limits.weight), weight, fast_reciprocal(weight));
  const u32 kept =
      minimum(static_cast<u32>(minimum(fitting, scan.row.count_within - 1.0F)) + 1, limits.count);
  const u32 before = block_prefix_sum(scan.span_count_within, lds).below;
  const u32 last = find_token(row, scan.span_count_within, before, kept - 1,
                              [=](float value, u32 /*token*/) { return u64{order_key(value) == key}; });
  return {rank_of(key, last),
          fixed_point(weight * minimum(scan.span_count_within, kept - minimum(before, kept)))};
}

}  // namespace sampling

template <class T, bool kProbs>
SGLK_DEVICE void sample_dense_rows(const SamplingArgs& args) {
  using namespace sampling;
  SGLK_SHARED union {
    Candidate candidates[kMaxCandidates];
    OwnBins histogram[kThreads];
  } lds;
  const Row<T, kProbs> row(args, fresh(block_index_y()));  // keeps the plan in VGPRs, as SGPRs would spill
  if (load_constant(&args.workspaces[block_index_y()].plan.is_finished)) return;
  OwnBins counts = load_pack<kThreadBins>(row.work->histogram + thread_index() * kThreadBins);
  Plan plan = load_struct(&row.work->plan);
  const float uniform_draw = row.uniform_draw(), temperature = row.temperature();
  issue_loads();
  plan.limits = uniform(plan.limits);  // there is room in SGPRs for this much
  plan.total_weight = uniform(plan.total_weight);
  const Weights<kProbs> weights(plan.largest, inverse_of(temperature));

  Bracket bracket = plan.counted;
  KeyRange band;
  Scan scan;
  u32 part = block_index(), parts = args.parts;
#pragma unroll 1
  for (bool is_first_round = true;; is_first_round = false) {
    band = likely_band(counts, bracket, plan.limits, weights);
    // The whole bracket is known not to fit, so this makes sure of progress.
    if (!is_first_round && band.low == bracket.keys.low && band.high == bracket.keys.high)
      band.low += (band.high - band.low + 1) / 2;
    band = {maximum(band.low, plan.threshold), maximum(band.high, plan.threshold)};
    scan_band(row, weights, band, part, parts, lds.candidates);
    if (!is_last_part(row.work, parts)) return;
    scan = gather_scan(row, parts);
    if (!uniform(u32{narrow_bracket(bracket, band, scan, plan)})) break;
    if (!args.is_last_round) return prepare_next_round(row.work, bracket);
    part = 0;
    parts = 1;
    counts = count_values(row, bracket.keys, part, parts, lds.histogram);
  }

  if (!args.is_last_round && fresh_thread_index() == 0) store(&row.work->plan.is_finished, 1U);
  const Limits limits = plan.limits.after(scan.row.count_above, scan.weight_above);
  Cut cut{lowest_rank_of(band.low), 0};
  if (scan.row.count_within > kMaxCandidates) {
    cut = cut_in_ties(row, weights, scan, limits);
  } else if (scan.row.count_within > 0) {
    cut = cut_in_list(row, weights, scan.row.count_within, limits, lds.candidates);
  }
  if (!row.is_renormalized()) {
    draw_from_spans(row, weights, scan.span_weight_above + cut.weight, cut.rank, uniform_draw);
  } else if (thread_index() == 0) {
    row.store_renormalization(plan.largest, key_of(cut.rank), scan.weight_above + cut.weight);
  }
}

}  // namespace sglk
