// Finds a threshold: a key below which top-k and top-p keep nothing. It reads only the segments' summaries.
//
// Segments are binned by their maxima. Take the set of segments in the highest bins, down to any one bin:
//
// 1. If the set has k or more segments, it has k tokens at or above its least maximum, which is a threshold.
// 2. If its maxima alone weigh more than top-p allows, its least maximum is a threshold too.
// 3. The tokens below a value weigh at most the other segments, plus that value's weight for each token of
// the
//    set. The value is a threshold if that is less than top-p drops. This helps when likely tokens are
//    adjacent.
#pragma once

#include "kernel_sources/sampling/draw.h"

namespace sglk::sampling {

using SpanSummaries = Pack<Summary, kSpanSegments>;

// One for each thread, from the highest down. Weights are shares of the row's, rounded down.
struct alignas(kPackBytes) SummaryBin {
  static constexpr u32 kShareBits = 24, kWholeShare = 1 << (kShareBits - 1);

  u32 segments;
  u32 share_of_maxima;
  u32 share;
  u32 lowest_key;
};

// `bins` has been cleared. The result is at least `floor`.
template <bool kProbs>
SGLK_DEVICE u32 find_threshold(const SpanSummaries& span, const Weights<kProbs>& weights, const Plan& plan,
                               u32 floor, u32 segment_tokens, SummaryBin* bins) {
  constexpr u32 kShareBits = SummaryBin::kShareBits, kShareMask = (1 << kShareBits) - 1;
  SGLK_SHARED WaveResults<u32, kThreads> lowest_lds, threshold_lds;
  const auto keys = map([](Summary each) { return order_key(each.largest); }, span);
  const u32 own_lowest = fold(map([=](u32 key) { return key >= floor ? key : ~0U; }, keys), Minimum{});
  const LogBins<kProbs, kThreads> binning(
      {block_reduce(own_lowest, Minimum{}, lowest_lds), order_key(plan.largest)});

  const bool has_top_p = plan.limits.weight < plan.total_weight;
  const float total = from_fixed_point(plan.total_weight),
              to_share = SummaryBin::kWholeShare * fast_reciprocal(total);
#pragma unroll
  for (int i = 0; i < kSpanSegments; ++i) {
    if (keys[i] < floor) continue;
    SummaryBin& bin = bins[kThreads - 1 - binning.of(span[i].largest)];
    atomic_add<Scope::kBlock>(&bin.segments, 1U);
    atomic_min<Scope::kBlock>(&bin.lowest_key, keys[i]);
    if (!has_top_p) continue;
    const float weight = weights.rescaled(span[i].weight, span[i].largest);
    atomic_add<Scope::kBlock>(&bin.share_of_maxima, static_cast<u32>(weights(span[i].largest) * to_share));
    atomic_add<Scope::kBlock>(&bin.share, static_cast<u32>(weight * to_share));
  }
  block_barrier();

  const SummaryBin bin = bins[thread_index()];
  const u64 packed = (u64{bin.segments} << kShareBits | bin.share_of_maxima) << kShareBits | bin.share;
  const u64 so_far = sum_spans(packed).below + packed;
  const u32 segments = so_far >> 2 * kShareBits;
  const float of_maxima = static_cast<u32>(so_far >> kShareBits) & kShareMask,
              of_all = static_cast<u32>(so_far) & kShareMask;
  const float allowed = from_fixed_point(plan.limits.weight) * to_share + 4.0F;  // the margin is for rounding

  u32 threshold = floor;
  if (bin.segments > 0 && (segments >= plan.limits.count || of_maxima > allowed)) {
    threshold = bin.lowest_key;
  } else if (bin.segments > 0 && of_all > allowed) {
    const float tokens = static_cast<float>(segments * segment_tokens);
    threshold = maximum(
        floor, weights.key_at((of_all - allowed) * fast_reciprocal(to_share * tokens * weights.heaviest())));
  }
  return block_reduce(threshold, Maximum{}, threshold_lds);
}

}  // namespace sglk::sampling
