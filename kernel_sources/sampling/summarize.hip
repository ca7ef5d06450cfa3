// The first launch of sampling: the largest value, the smallest and the weight of each segment.
#include "kernel_sources/sampling/row.h"

namespace sglk {

template <class T, bool kProbs>
SGLK_DEVICE void summarize_segments(const SamplingArgs& args) {
  using namespace sampling;
  const Row<T, kProbs> row(args);
  const u32 segment = (block_index() * kStreamThreads + thread_index()) / kChunkLanes;
  const float temperature = row.temperature(), nothing = Weights<kProbs>::nothing();

  float largest = nothing, smallest = infinity(), weight = 0.0F;
  u32 first = segment << args.log2_segment_tokens;
  const u32 end = (segment + 1) << args.log2_segment_tokens;
  Chunk x = row.load_chunk(first);  // outside the loop, so that it does not wait for the temperature
#pragma unroll 1
  while (true) {
    const float in_chunk = wave_reduce<kChunkLanes>(fold(x, Maximum{}), Maximum{});
    const Weights<kProbs> weights(maximum(largest, in_chunk), inverse_of(temperature));
    weight = weights.rescaled(weight, largest) + fold(map(weights, x), Sum{});
    largest = weights.largest();
    const auto if_weighty = [=](float value) { return value > nothing ? value : infinity(); };
    smallest = minimum(smallest, fold(map(if_weighty, x), Minimum{}));
    first += kChunkTokens;
    if (first == end) break;
    x = row.load_chunk(first);
  }
  weight = wave_reduce<kChunkLanes>(weight, Sum{});
  smallest = wave_reduce<kChunkLanes>(smallest, Minimum{});
  if (thread_index() % kChunkLanes == 0) {
    store(row.work->summaries + segment, {largest, weight});
    if (args.has_filters) store(row.work->smallest + segment, smallest);
  }

  // The later launches add to these.
  if (args.has_filters && block_index() == 0) {
#pragma unroll
    for (u32 first = 0; first < kBins; first += kStreamThreads * Pack<u32>::kSize)
      store_pack(row.work->histogram + first + thread_index() * Pack<u32>::kSize, Pack<u32>{});
    if (thread_index() == 0) store_pack(&row.work->candidate_count, Pack<u32, 2>{});
  }
}

}  // namespace sglk
