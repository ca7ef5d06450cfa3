// A histogram of a row's values, and from it a narrow band of keys that is likely to hold the last token
// kept. It has counts only, so top-p's place in it is an estimate, which the caller checks.
#pragma once

#include "kernel_sources/sampling/row.h"

namespace sglk::sampling {

constexpr u32 kThreadBins = kBins / kThreads;
using OwnBins = Pack<u32, kThreadBins>;  // thread t has those from t * kThreadBins on

// Counts this part's values within `range`.
template <class T, bool kProbs>
SGLK_DEVICE OwnBins count_values(const Row<T, kProbs>& row, KeyRange range, u32 part, u32 parts,
                                 OwnBins* lds) {
  lds[fresh_thread_index()] = {};
  block_barrier();
  const LogBins<kProbs, kBins> bins(range);
  const float low = from_order_key(range.low), high = from_order_key(range.high);
  row.for_each_segment(part, parts, [&](u32 segment) {
    row.for_each_chunk(segment, [&](const Chunk& x, u32 /*token*/) {
#pragma unroll
      for (const float value : x.items) {
        if (value >= low && value <= high) atomic_add<Scope::kBlock>(lds[0].items + bins.of(value), 1U);
      }
    });
  });
  block_barrier();
  return lds[fresh_thread_index()];
}

// Adds this workgroup's share of a row to the histogram in its workspace.
template <class T, bool kProbs>
SGLK_DEVICE void add_to_histogram(const Row<T, kProbs>& row, KeyRange range, OwnBins* lds) {
  if (range.low == range.high) return;
  count_values(row, range, block_index(), row.args.parts, lds);
#pragma unroll
  for (u32 bin = thread_index(), i = 0; i < kThreadBins; ++i, bin += kThreads) {
    if (const u32 count = lds[0].items[bin]) atomic_add<Scope::kDevice>(row.work->histogram + bin, count);
  }
}

template <bool kProbs>
SGLK_DEVICE KeyRange likely_band(const OwnBins& counts, const Bracket& bracket, Limits limits,
                                 const Weights<kProbs>& weights) {
  struct Place {
    u32 bin;
    u32 tokens_below;
    u32 tokens_up_to;
    u32 least_nearby;  // the lowest count among the four bins of the thread that holds this one
  };
  SGLK_SHARED WaveResults<u32, kThreads> count_lds, dropped_lds;
  SGLK_SHARED WaveResults<u64, kThreads> weight_lds;
  SGLK_SHARED Place places[3];
  const LogBins<kProbs, kBins> bins(bracket.keys);
  const u32 first_bin = fresh_thread_index() * kThreadBins;
  const PrefixSum<u32> tokens = block_prefix_sum(fold(counts, Sum{}), count_lds);
  const u32 total = uniform(tokens.total);
  if (!uniform(u32{bins.are_usable()}) || total == 0) return bracket.keys;

  // Top-p is estimated from the light end, where the error is a few tokens' weight. At the heavy end it could
  // be that of thousands.
  Floats<kThreadBins> each;
  Pack<u64, kThreadBins> of_bin;
#pragma unroll
  for (int i = 0; i < kThreadBins; ++i) {
    each[i] = weights(minimum(bins.value_at(first_bin + i), weights.largest()));
    of_bin[i] = fixed_point(each[i] * counts[i]);
  }
  const u64 excess = bracket.weight_from_low - minimum(limits.weight, bracket.weight_from_low);
  u64 lighter = block_prefix_sum(fold(of_bin, Sum{}), weight_lds).below;
  u32 dropped = 0;
#pragma unroll
  for (int i = 0; i < kThreadBins; ++i) {
    if (lighter < excess)
      dropped += static_cast<u32>(
          minimum(from_fixed_point(excess - lighter) * fast_reciprocal(each[i]), float(counts[i])));
    lighter += of_bin[i];
  }
  const u32 dropped_by_top_k = total - minimum(limits.after(bracket.count_above, 0).count, total);
  const u32 cut = minimum(maximum(block_reduce(dropped, Sum{}, dropped_lds), dropped_by_top_k), total - 1);

  constexpr u32 kMargin = 96;
  const u32 probes[]{cut - minimum(cut, kMargin), cut, minimum(cut + kMargin, total - 1)};
  u32 below = tokens.below;
#pragma unroll
  for (int i = 0; i < kThreadBins; ++i) {
#pragma unroll
    for (int probe = 0; probe < 3; ++probe) {
      if (probes[probe] - below < counts[i])
        places[probe] = {first_bin + i, below, below + counts[i], fold(counts, Minimum{})};
    }
    below += counts[i];
  }
  block_barrier();

  const auto key_at = [&](float index) {
    return minimum(maximum(order_key(bins.value_at(index)), bracket.keys.low), bracket.keys.high);
  };
  const bool margins_fit = places[2].tokens_up_to - places[0].tokens_below <= kMaxCandidates;
  const Place low = places[margins_fit ? 0 : 1], high = places[margins_fit ? 2 : 1];

  // A band too full for the list is one bin, which may well be one value. But if the bins near it are as
  // full, the values are spread evenly, and their place within the bin can be guessed.
  const u32 in_bin = low.tokens_up_to - low.tokens_below;
  if (uniform(u32{!margins_fit && 4 * low.least_nearby > 3 * in_bin})) {
    const float per_token = fast_reciprocal(opaque(static_cast<float>(in_bin))),
                reach = kMaxCandidates / 3.0F * per_token;
    const float centre = fma(cut - low.tokens_below, per_token, low.bin - 0.5F);
    return uniform(KeyRange{key_at(centre - reach), key_at(centre + reach)});
  }
  return uniform(KeyRange{low.tokens_below == 0 ? bracket.keys.low : key_at(low.bin - 0.5F),
                          high.tokens_up_to == total ? bracket.keys.high : key_at(high.bin + 0.5F)});
}

}  // namespace sglk::sampling
