// `Ranking` for rows of very few experts, of which one or two are usually chosen. A key has 64 bits, a
// score's order and then a tag. So nothing is prepared first, though each choice costs twice as much.
#pragma once

#include "kernel_sources/common/order.h"
#include "kernel_sources/common/pack.h"

namespace sglk {

template <class Layout>
class ShortRanking {
  static constexpr int kSlots = Layout::kSlots;

 public:
  SGLK_DEVICE explicit ShortRanking(const Pack<u32, kSlots>& tags) : tags_(tags) {}

  SGLK_DEVICE void start(const Floats<kSlots>& scores) {
    orders_ = map([](float score) { return order_key(score); }, scores);
  }

  SGLK_DEVICE float highest() const {
    return from_order_key(wave_reduce<Layout::kLanes>(fold(orders_, Maximum{}), Maximum{}));
  }

  SGLK_DEVICE u32 next_batch(u32 count) {
    u32 own_tag = 0, place = 0;
#pragma unroll 1
    do {
      const auto keys = map([](u32 order, u32 tag) { return u64{order} << 32 | tag; }, orders_, tags_);
      const u32 best = wave_reduce<Layout::kLanes>(fold(keys, Maximum{}), Maximum{});
      own_tag = place == Layout::place() ? best : own_tag;
      // Zero is below the order of -inf.
      orders_ = map([best](u32 order, u32 tag) { return tag == best ? 0 : order; }, orders_, tags_);
    } while (++place < count);
    return ~own_tag & Layout::kIdMask;
  }

 private:
  Pack<u32, kSlots> tags_;
  Pack<u32, kSlots> orders_;
};

}  // namespace sglk
