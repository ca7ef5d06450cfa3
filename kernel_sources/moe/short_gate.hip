// The gates for a few choices among a few experts. A lane holds a whole row, so lanes exchange nothing, and
// no logit is read twice.
#include "kernel_sources/common/order.h"
#include "kernel_sources/common/row.h"
#include "kernel_sources/moe/gate_layout.h"
#include "kernel_sources/moe/gate_row.h"

namespace sglk {

template <int kSlots>
SGLK_DEVICE void choose_from_short_rows(const GateArgs& args) {
  const RowGroup<1> group(args.grid);
  const auto part = load_row_part<GateLayout<1, kSlots>>(args, row_at(args, group.row));
  const auto logits = part.logits(args.format), scores = scores_of(args, part);
  auto keys = map([](float score) { return order_key(score); }, scores);

  Pack<u32, kShortRowChoices> experts;
  Floats<kShortRowChoices> weights;  // up to a factor that the whole row shares
  float highest = 0.0F, whole = 0.0F;
#pragma unroll
  for (u32 i = 0; i < kShortRowChoices; ++i) {
    if (i > 0 && i >= args.choices) break;
    const u32 best = fold(keys, Maximum{});
    u32 expert = kSlots - 1;
    float logit = logits[kSlots - 1];
#pragma unroll
    for (int slot = kSlots - 2; slot >= 0; --slot) {
      expert = keys[slot] == best ? slot : expert;
      logit = keys[slot] == best ? logits[slot] : logit;
    }
#pragma unroll
    for (u32 slot = 0; slot < kSlots; ++slot)
      keys[slot] = slot == expert ? 0 : keys[slot];  // below -inf's key

    if (i == 0) highest = from_order_key(best);
    experts[i] = expert;
    weights[i] =
        args.gate == Gate::kSigmoid ? scaled_sigmoid(logit) : fast_exp(from_order_key(best) - highest);
    whole += weights[i];
  }

  if (!args.renormalize) {
    const auto share = [=](float score) { return fast_exp(without_nan(score - highest)); };
    whole = args.gate == Gate::kSigmoid ? kSigmoidScale : fold(map(share, scores), Sum{});
  }
  if (group.is_spare) return;
  const u32 first = group.row * args.choices;
#pragma unroll
  for (u32 i = 0; i < kShortRowChoices; ++i) {
    if (i > 0 && i >= args.choices) break;
    store(offset_by(args.experts, first) + i, static_cast<i32>(experts[i]));
    store(offset_by(args.weights, first) + i, fraction_of(weights[i], whole));
  }
}

}  // namespace sglk
