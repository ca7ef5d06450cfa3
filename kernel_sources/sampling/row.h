// One row of logits or probabilities, its settings, and its result.
#pragma once

#include "kernel_sources/common/any_float.h"
#include "kernel_sources/common/block.h"
#include "kernel_sources/sampling/sampling_args.h"
#include "kernel_sources/sampling/weights.h"

namespace sglk::sampling {

constexpr int kLaneTokens = kChunkTokens / kChunkLanes;
using Chunk = Floats<kLaneTokens>;  // one lane's share

// The order of tokens as one number: a higher value ranks higher, and then a lower id.
SGLK_DEVICE u64 rank_of(u32 key, u32 token) {
  return u64{key} << 32 | ~token;
}

SGLK_DEVICE u64 lowest_rank_of(u32 key) {
  return u64{key} << 32;
}

SGLK_DEVICE u32 key_of(u64 rank) {
  return rank >> 32;
}

SGLK_DEVICE u32 token_of(u64 rank) {
  return ~static_cast<u32>(rank);
}

template <class T, bool kProbs>
class Row {
 public:
  SGLK_DEVICE explicit Row(const SamplingArgs& args, u32 workspace = block_index_y())
      : args(args),
        work(in_global_memory(args.workspaces) + workspace),
        values_(static_cast<const T*>(args.values) + block_index_y() * args.row_stride) {}

  // This lane's first token in the chunk that starts at `first`.
  static SGLK_DEVICE u32 first_of_lane(u32 first) {
    return first + fresh_thread_index() % kChunkLanes * Pack<T>::kSize;
  }

  // NaN, negative probabilities and tokens past the end all become `nothing()`.
  SGLK_DEVICE float load_token(u32 token) const {
    const float value = widen(load(values_ + minimum(token, args.vocabulary - 1)), args.format);
    return token < args.vocabulary ? cleaned(value) : Weights<kProbs>::nothing();
  }

  // A lane gets the same tokens whatever the row's alignment, so that sums are taken in the same order.
  SGLK_DEVICE Chunk load_chunk(u32 first) const {
    constexpr int kItems = Pack<T>::kSize;
    const u32 own = first_of_lane(first);
    Pack<Pack<T>, kLaneTokens / kItems> packs;
    if (reinterpret_cast<u64>(values_) % kPackBytes == 0 && first + kChunkTokens <= args.vocabulary) {
#pragma unroll
      for (int i = 0; i < packs.kSize; ++i)
        packs[i] = load_pack<kItems>(values_ + own + i * kItems * kChunkLanes);
      issue_loads();
      return map([](float value) { return cleaned(value); }, widen(join(packs), args.format));
    }
    if (first >= args.vocabulary) return splat<kLaneTokens>(Weights<kProbs>::nothing());
    Pack<T, kLaneTokens> items;
#pragma unroll
    for (int i = 0; i < kLaneTokens; ++i)
      items[i] = load(values_ + minimum(own + offset_of(i), args.vocabulary - 1));
    issue_loads();
    Chunk chunk = widen(items, args.format);
#pragma unroll
    for (int i = 0; i < kLaneTokens; ++i)
      chunk[i] = own + offset_of(i) < args.vocabulary ? cleaned(chunk[i]) : Weights<kProbs>::nothing();
    return chunk;
  }

  // From a lane's first token in a chunk to its others.
  static constexpr u32 offset_of(int index) {
    constexpr int kItems = Pack<T>::kSize;
    return index / kItems * kItems * kChunkLanes + index % kItems;
  }

  // Calls `visit(chunk, token)` for each chunk of a segment, with this lane's first token in it.
  template <class Visit>
  SGLK_DEVICE void for_each_chunk(u32 segment, Visit visit) const {
    u32 first = segment << args.log2_segment_tokens;
    const u32 end = (segment + 1) << args.log2_segment_tokens;
#pragma unroll 1
    do {
      visit(load_chunk(first), first_of_lane(first));
      first += kChunkTokens;
    } while (first < end);
  }

  // Calls `visit(segment)` with one for each `kChunkLanes` threads, until this part has had its share. The
  // last few may lie past the end of the row.
  template <class Visit>
  SGLK_DEVICE void for_each_segment(u32 part, u32 parts, Visit visit) const {
#pragma unroll 1
    for (u32 first = part * kSegmentsAtOnce; first < args.segments; first += parts * kSegmentsAtOnce)
      visit(first + fresh_thread_index() / kChunkLanes);
  }

  SGLK_DEVICE float setting(const float* settings, float otherwise) const {
    return settings ? load(settings + block_index_y()) : otherwise;
  }

  SGLK_DEVICE float temperature() const { return kProbs ? 1.0F : setting(args.temperature, 1.0F); }

  SGLK_DEVICE float uniform_draw() const { return setting(args.uniform, 0.0F); }

  SGLK_DEVICE bool is_renormalized() const { return kProbs && !args.tokens; }

  // One thread stores either of these.
  SGLK_DEVICE void store_token(u32 token) const {
    if (args.tokens_are_i64)
      store(static_cast<i64*>(args.tokens) + block_index_y(), i64{token});
    else
      store(static_cast<u32*>(args.tokens) + block_index_y(), token);
  }

  SGLK_DEVICE void store_renormalization(float largest, u32 lowest_key, u64 kept_weight) const {
    store(&work->renormalization,
          {largest, from_order_key(lowest_key), fast_reciprocal(from_fixed_point(kept_weight))});
  }

  const SamplingArgs& args;
  Workspace* const work;

 private:
  static SGLK_DEVICE float cleaned(float value) { return maximum(value, Weights<kProbs>::nothing()); }

  const T* values_;
};

// log2(e) / temperature, kept finite and positive so that no weight is NaN. A greedy row may use any.
SGLK_DEVICE float inverse_of(float temperature) {
  temperature = temperature > 0.0F ? clamp(temperature, 0x1p-120F, 0x1p120F) : 1.0F;
  return divide(kLog2E, temperature, fast_reciprocal(temperature));
}

}  // namespace sglk::sampling
