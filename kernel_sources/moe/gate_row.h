// One lane's part of a row of logits, and the scores by which a gate ranks them.
#pragma once

#include "kernel_sources/common/pack.h"
#include "kernel_sources/moe/gate_math.h"

namespace sglk {

// Slots past the end of the row hold the NaN with every bit set. It ranks last as it is, and as -inf once
// scored; in either case it loses ties, since its id is higher than any real one.
template <class T, int kSlots>
struct RowPart {
  Pack<u32, kSlots * sizeof(T) / sizeof(u32)> logits;
  Pack<float, kSlots> bias;
  Pack<u32, kSlots> ids;
};

template <class T>
SGLK_DEVICE T all_bits_set() {
  if constexpr (sizeof(T) == sizeof(u16)) {
    return bit_cast<T>(u16{0xFFFF});
  } else {
    Words<T> bits;
#pragma unroll
    for (int i = 0; i < Words<T>::kCount; ++i) bits.words[i] = ~0U;
    return bit_cast<T>(bits);
  }
}

// Lanes take turns at the row, kRun experts at a time.
template <class T, int kSlots, int kRun, class Group>
SGLK_DEVICE RowPart<T, kSlots> load_row_part(const GateArgs& args, const T* row, const Group& group) {
  constexpr int kBiasRun = gate_pack_size(kRun, sizeof(float));
  const u32 first = group.lane() * kRun, step = group.lanes() * kRun;
  RowPart<T, kSlots> part;
#pragma unroll
  for (int i = 0; i < kSlots; ++i) part.ids[i] = first + i / kRun * step + i % kRun;

  Pack<T, kRun> logits[kSlots / kRun];
#pragma unroll
  for (int i = 0; i < kSlots / kRun; ++i) {
    logits[i] = all_bits_set<Pack<T, kRun>>();
    if (part.ids[i * kRun] < args.width) logits[i] = load_pack<kRun>(row + first + i * step);
  }
  if (args.bias) {
    Pack<float, kBiasRun> bias[kSlots / kBiasRun]{};
#pragma unroll
    for (int i = 0; i < kSlots; i += kBiasRun) {
      const float* run = args.bias + first + i / kRun * step;
      if (part.ids[i - i % kRun] < args.width) bias[i / kBiasRun] = load_pack<kBiasRun>(run + i % kRun);
    }
    part.bias = bit_cast<decltype(part.bias)>(bias);
  }
  part.logits = bit_cast<decltype(part.logits)>(logits);
  return part;
}

// Softmax is ranked by its argument, and so is a sigmoid without a bias: that is cheaper, and tells apart
// experts whose weights round to the same float. NaN becomes -inf.
template <class T, int kSlots>
SGLK_DEVICE Pack<float, kSlots> scores_of(const RowPart<T, kSlots>& part, const GateArgs& args) {
  auto scores = widen(bit_cast<Pack<T, kSlots>>(part.logits));
  if (args.cap != 0.0F) {
#pragma unroll
    for (int i = 0; i < kSlots; ++i) scores[i] = soft_capped(scores[i], args);
  }
  if (args.bias) {
    if (args.gate == Gate::kSigmoid) {
#pragma unroll
      for (int i = 0; i < kSlots; ++i) scores[i] = sigmoid(scores[i]);
    }
#pragma unroll
    for (int i = 0; i < kSlots; ++i) scores[i] += part.bias[i];
  }
  const float minus_infinity = bit_cast<float>(0xFF800000U);
#pragma unroll
  for (int i = 0; i < kSlots; ++i) scores[i] = maximum(scores[i], minus_infinity);
  return scores;
}

}  // namespace sglk
