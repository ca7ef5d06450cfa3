// The gates for rows too wide for one group of lanes. A workgroup takes a row; each of its groups lists the
// best experts of one segment in LDS, and one wave merges the lists.
#include "kernel_sources/common/block.h"
#include "kernel_sources/moe/choices.h"
#include "kernel_sources/moe/gate_layout.h"
#include "kernel_sources/moe/ranked_row.h"

namespace sglk {

// Hands out experts as `Ranking` does. Each of a wave's first lanes follows one list.
template <class Layout>
class ListMerger {
 public:
  SGLK_DEVICE ListMerger(const ListedExpert* lists, u32 list_count, u32 length)
      : list_(lists + lane_index() * length), left_(lane_index() < list_count ? length : 0) {
    advance();
  }

  SGLK_DEVICE u32 next_batch(u32 count) {
    u32 own_id = 0;
#pragma unroll 1
    for (u32 i = 0; i < count; ++i) {
      const u32 best = wave_reduce(head_.score, Maximum{});
      const u32 id = wave_reduce(head_.score == best ? head_.id : ~0U, Minimum{});
      own_id = i == Layout::place() ? id : own_id;
      if (head_.id == id) advance();
    }
    return own_id;
  }

 private:
  SGLK_DEVICE void advance() {
    head_ = ListedExpert::none();
    if (left_ > 0) {
      head_ = *list_++;
      --left_;
    }
  }

  const ListedExpert* list_;
  u32 left_;
  ListedExpert head_;
};

template <int kSlots>
SGLK_DEVICE void choose_from_wide_rows(const GateArgs& args) {
  using Layout = GateLayout<kSegmentLanes, kSlots>;
  constexpr u32 kSegment = kSegmentLanes * kSlots;
  SGLK_SHARED float highest_of[kMaxSegments], sum_of[kMaxSegments];
  ListedExpert* const lists = dynamic_lds<ListedExpert>();
  const u32 segments = ceil_div(args.width, kSegment), length = minimum(args.choices, kSegment);

  // A group past the end repeats the last segment, since its wave needs it, and writes nothing.
  const u32 segment = minimum(thread_index() / kSegmentLanes, segments - 1), first = segment * kSegment;
  const bool writes = segment == thread_index() / kSegmentLanes && Layout::lane() < Layout::kBatch;
  const Row row = row_at(args, block_index());
  RankedRow<Layout> ranked =
      rank_row<Layout>(args, Row{row.logits + first * element_bytes(args.format),
                                 row.bias ? row.bias + first : nullptr, row.width - first});
#pragma unroll 1
  for (u32 done = 0; done < length; done += Layout::kBatch) {
    const u32 id = first + ranked.ranking.next_batch(minimum(length - done, Layout::kBatch));
    if (writes && done + Layout::place() < length) {
      lists[segment * length + done + Layout::place()] =
          id < row.width ? ListedExpert{order_key(score_of(args, row, id)), id} : ListedExpert::none();
    }
  }
  if (writes && Layout::lane() == 0) {
    highest_of[segment] = ranked.highest;
    sum_of[segment] = ranked.sum;
  }
  block_barrier();
  if (wave_index() != 0) return;

  float row_sum = 0.0F;
  if (args.gate == Gate::kSoftmax && !args.renormalize) {
    const bool exists = Layout::place() < segments;
    const float own_highest = exists ? highest_of[Layout::place()] : -infinity();
    const float scale = fast_exp(own_highest - wave_reduce<Layout::kBatch>(own_highest, Maximum{}));
    row_sum = wave_reduce<Layout::kBatch>(exists ? scale * sum_of[Layout::place()] : 0.0F, Sum{});
  }
  static_assert(kMaxSegments <= Layout::kBatch);
  ListMerger<Layout> merger(lists, segments, length);
  write_choices<Layout>(args, block_index(), merger, row_sum, thread_index() < Layout::kBatch);
}

}  // namespace sglk
