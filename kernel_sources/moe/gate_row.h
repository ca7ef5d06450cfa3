// A row of logits, one lane's part of it, and the scores by which a gate ranks them.
#pragma once

#include "kernel_sources/common/any_float.h"
#include "kernel_sources/moe/gate_math.h"

namespace sglk {

struct Row {
  const u8* logits;
  const float* bias;  // or null
  u32 width;
};

SGLK_DEVICE Row row_at(const GateArgs& args, u32 index) {
  return {static_cast<const u8*>(args.logits) + u64{index} * args.row_bytes, args.bias, args.width};
}

// Slots past the end of the row hold the NaN with every bit set. It ranks last as it is, and as -inf once
// scored; in either case it loses ties, since its id is higher than any real one.
template <int kSlots>
struct RowPart {
  SGLK_DEVICE Pack<u32, kSlots / 2> halves() const { return split<2>(words)[0]; }

  SGLK_DEVICE Floats<kSlots> logits(FloatFormat format) const {
    if (format == FloatFormat::kF32) return bit_cast<Floats<kSlots>>(words);
    return widen(bit_cast<Pack<AnyHalf, kSlots>>(halves()), format);
  }

  Pack<u32, kSlots> words;  // 16-bit logits fill only the first half
  Floats<kSlots> bias;
  Pack<u32, kSlots> tags;  // ids, counted backwards from the id mask
};

// A run of elements as words, or a word with one in its low half.
template <int kRun, class T>
SGLK_DEVICE auto load_words(const T* run) {
  if constexpr (kRun * sizeof(T) < sizeof(u32)) {
    return Pack<u32, 1>{load(run).bits};
  } else {
    return load_pack<kRun * sizeof(T) / sizeof(u32)>(reinterpret_cast<const u32*>(run));
  }
}

// Lanes take turns at the row, kRun experts at a time.
template <class Layout, int kRun, class T>
SGLK_DEVICE RowPart<Layout::kSlots> load_in_runs(const Row& row) {
  const T* const elements = reinterpret_cast<const T*>(row.logits);
  using Run = decltype(load_words<kRun>(elements));
  constexpr int kSlots = Layout::kSlots, kRuns = kSlots / kRun,
                kBiasRun = gate_pack_size(kRun, sizeof(float));
  constexpr u32 kStep = Layout::kLanes * kRun;
  const u32 first = Layout::lane() * kRun;
  RowPart<kSlots> part;

  // Past the end a lane reads the last run, so that no branch comes between the loads.
  const auto start_of = [&](int run) { return minimum(first + run * kStep, row.width - kRun); };
  Run logits[kRuns];
#pragma unroll
  for (int i = 0; i < kRuns; ++i) logits[i] = load_words<kRun>(elements + start_of(i));
  if (row.bias) {
    Pack<float, kBiasRun> bias[kSlots / kBiasRun];
#pragma unroll
    for (int i = 0; i < kSlots; i += kBiasRun) {
      bias[i / kBiasRun] = load_pack<kBiasRun>(row.bias + start_of(i / kRun) + i % kRun);
    }
    part.bias = bit_cast<decltype(part.bias)>(bias);
  }

#pragma unroll
  for (int i = 0; i < kSlots; ++i) part.tags[i] = Layout::kIdMask - first - (i / kRun * kStep + i % kRun);
  constexpr bool kIsHalfWords = kRun * sizeof(T) < sizeof(u32);
#pragma unroll
  for (int i = 0; i < kRuns; ++i) {
    const u32 missing = opaque(first + i * kStep < row.width ? 0U : kIsHalfWords ? 0xFFFFU : ~0U);
#pragma unroll
    for (int j = 0; j < Run::kSize; ++j) logits[i][j] |= missing;
  }
  if constexpr (kIsHalfWords) {
#pragma unroll
    for (int i = 0; i < kSlots; i += 2) part.words[i / 2] = logits[i][0] | logits[i + 1][0] << 16;
  } else {
#pragma unroll
    for (int i = 0; i < kRuns * Run::kSize; ++i) part.words[i] = logits[i / Run::kSize][i % Run::kSize];
  }
  // Or LLVM merges the last stores of the four ways to load, and the words go through scratch memory.
  scheduling_barrier();
  return part;
}

template <class Layout>
SGLK_DEVICE RowPart<Layout::kSlots> load_row_part(const GateArgs& args, const Row& row) {
  const auto load_as = [&](auto type) {
    using T = decltype(type);
    return args.aligned ? load_in_runs<Layout, gate_pack_size(Layout::kSlots, sizeof(T)), T>(row)
                        : load_in_runs<Layout, 1, T>(row);
  };
  return args.format == FloatFormat::kF32 ? load_as(float{}) : load_as(AnyHalf{});
}

// Few calls have a cap, and unrolling it would lengthen every variant by a quarter. A loop cannot index
// registers, so it rotates them.
template <int kSlots>
SGLK_DEVICE void soft_cap(Floats<kSlots>& logits, const GateArgs& args) {
  constexpr int kAtOnce = kSlots <= 12 ? 2 : 4;
#pragma unroll 1
  for (int done = 0; done < kSlots; done += kAtOnce) {
    const auto before = logits;
#pragma unroll
    for (int i = 0; i < kSlots; ++i) {
      logits[i] =
          i + kAtOnce < kSlots ? before[i + kAtOnce] : soft_capped(before[i + kAtOnce - kSlots], args);
    }
  }
}

// Softmax is ranked by its argument, and so is a sigmoid without a bias: that is cheaper, and tells apart
// experts whose weights round to the same float.
template <int kSlots>
SGLK_DEVICE Floats<kSlots> scores_of(const GateArgs& args, const RowPart<kSlots>& part) {
  auto scores = part.logits(args.format);
  if (args.cap != 0.0F) soft_cap(scores, args);
  if (args.bias) {
    if (args.gate == Gate::kSigmoid) {
#pragma unroll
      for (int i = 0; i < kSlots; ++i) scores[i] = sigmoid(scores[i]);
    }
#pragma unroll
    for (int i = 0; i < kSlots; ++i) scores[i] += part.bias[i];
  }
  return scores;
}

// The same for one expert, read again.
SGLK_DEVICE float score_of(const GateArgs& args, const Row& row, u32 expert) {
  const float bias = row.bias ? load(row.bias + expert) : 0.0F;
  float score = load_float(row.logits, expert, args.format);
  if (args.cap != 0.0F) score = soft_capped(score, args);
  if (args.gate == Gate::kSigmoid && row.bias) score = sigmoid(score);
  return score + bias;
}

}  // namespace sglk
