// The last launch of renormalizing. A segment with nothing to keep is not read again.
#include "kernel_sources/sampling/row.h"

namespace sglk {

SGLK_DEVICE void write_renormalized(const SamplingArgs& args) {
  using namespace sampling;
  using Probs = Row<float, true>;
  constexpr int kItems = Pack<float>::kSize;
  const Probs row(args);
  const u32 segment = (block_index() * kStreamThreads + thread_index()) / kChunkLanes;
  const Renormalization plan = load(&row.work->renormalization);
  const float largest = load(row.work->summaries + segment).largest;
  issue_loads();
  const Weights<true> weights(plan.largest, 1.0F);
  float* const out = args.renormalized + block_index_y() * args.renormalized_stride;

  const u32 end = minimum((segment + 1) << args.log2_segment_tokens, args.vocabulary);
#pragma unroll 1
  for (u32 first = segment << args.log2_segment_tokens; first < end; first += kChunkTokens) {
    Chunk y{};
    if (largest >= plan.cut_off)
      y = map([&](float x) { return x >= plan.cut_off ? weights(x) * plan.factor : 0.0F; },
              row.load_chunk(first));

    const u32 own = Probs::first_of_lane(first);
    if (reinterpret_cast<u64>(out) % kPackBytes == 0 && first + kChunkTokens <= end) {
#pragma unroll
      for (int i = 0; i < kLaneTokens / kItems; ++i)
        store_pack(out + own + Probs::offset_of(i * kItems), split<kLaneTokens / kItems>(y)[i]);
    } else {
#pragma unroll
      for (int i = 0; i < kLaneTokens; ++i) {
        if (own + Probs::offset_of(i) < end) store(out + own + Probs::offset_of(i), y[i]);
      }
    }
  }
}

}  // namespace sglk
