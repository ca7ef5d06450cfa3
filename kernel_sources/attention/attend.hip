// Attention of a block of rows over a run of stages. While one stage is multiplied, the keys and values of
// the next are on their way, and the slots of the one after.
#include "kernel_sources/attention/products.h"
#include "kernel_sources/attention/weighted_sums.h"

namespace sglk {

template <class Shape>
class Attention {
  using T = typename Shape::T;
  using Exchange = Conditional<Shape::kRowTiles == 1, SharedProducts<Shape>, SharedKeys<Shape>>;
  static constexpr u32 kKeys = Shape::kKeys, kRows = Shape::kRowTiles * tile::kSide;

 public:
  struct Lds {
    Exchange exchange;
    StagedValues<Shape> values;
  };

  SGLK_DEVICE Attention(const Task& task, Lds& lds) : task_(task), lds_(lds) {}

  SGLK_DEVICE void run(const AttentionArgs& args) {
#pragma unroll 1
    for (u32 is_new = 0; is_new < 2; ++is_new) add_list(reread(args), is_new);
    sums_.write(reread(args), task_, task_.first_row + Exchange::row_tile() * tile::kSide,
                Exchange::first_value_tile());
  }

 private:
  using OwnRows = Pack<u32, tile::kOwnXs>;

  // The task's share of the cached keys, or of the new.
  SGLK_DEVICE void add_list(const AttentionArgs& args, bool is_new) {
    if (task_.request.keys(is_new) == 0) return;
    const Divisor& group = args.batch.group;

    // Padding repeats the request's last row, and likewise its last key. Another request's might be NaN.
    const auto real_row = [&](u32 in_block) {
      return minimum(task_.first_row + in_block, task_.request.tokens * group.value() - 1);
    };
    const OwnRows rows = tile::generate<tile::kOwnXs>([&](int own) {
      return real_row(Exchange::row_tile() * tile::kSide + tile::fragment_row(own, fresh_lane_index()));
    });
    const Visibility visibility(args, task_.request, is_new, map([&](u32 row) { return row / group; }, rows),
                                real_row(0) / group, real_row(kRows - 1) / group);

    const u32 before = is_new ? ceil_div(task_.request.cached, kKeys) : 0;
    const u32 first = maximum(distance(before, task_.first_stage), visibility.first_seen / kKeys) * kKeys;
    const u32 end =
        minimum(distance(before, task_.end_stage), ceil_div(visibility.end_of_seen, kKeys)) * kKeys;
    if (first >= end) return;
    // With an `else`, LLVM keeps a second copy of the sums through the first loop.
    if (!is_new && args.is_cache_fp8) add_keys<true>(reread(args), false, first, end, rows, visibility);
    if (is_new || !reread(args).is_cache_fp8)
      add_keys<false>(reread(args), is_new, first, end, rows, visibility);
    if (!is_new) sums_.scale(splat<tile::kOwnXs>(reread(args).scoring.v_scale));
  }

  template <bool kIsFp8>
  SGLK_DEVICE typename Exchange::Queries load_queries(const AttentionArgs& args, const OwnRows& rows) const {
    const Divisor& group = args.batch.group;
    const u32 lane = fresh_lane_index();
    return tile::generate<Exchange::kQuerySteps>([&](int step) {
      return tile::generate<tile::kFragmentRuns>([&](int r) {
        const u32 row = rows[tile::own_x_of_run(r)];
        const u8* head = HeadRows(args.q, task_.head * group.value() + row % group)
                             .at(task_.request.first.token + row / group);
        const u32 column =
            Bytes<T, kIsFp8>::column_of(Exchange::first_query_step() + step, tile::fragment_quarter(r, lane));
        return tile::to_keep(load(reinterpret_cast<const Run*>(head + column * sizeof(T))));
      });
    });
  }

  template <bool kIsFp8>
  SGLK_DEVICE void add_keys(const AttentionArgs& args, bool is_new, u32 first, u32 end, const OwnRows& rows,
                            const Visibility& visibility) {
    const u32 thread = fresh_thread_index();
    const Request& request = task_.request;
    const HeadRows key_rows(is_new ? args.k : args.k_cache, task_.head),
        value_rows(is_new ? args.v : args.v_cache, task_.head);
    const float inner = is_new ? args.scoring.inner_for_new : args.scoring.inner_for_cached;
    const u32 last_key = request.keys(is_new) - 1, last_slot = is_new ? ~0U : args.last_slot;
    const auto load_slots = [&](u32 first_key) {
      const u32 key =
          minimum(first_key + Shape::key_tile() / 2 * tile::kDepth + thread % tile::kDepth, last_key);
      if (is_new) return request.first.token + key;
      return load(reinterpret_cast<const u32*>(args.kv_indices + request.first.key + key));
    };

    u32 slots = load_slots(first), next_slots = load_slots(first + kKeys);
    const auto queries = load_queries<kIsFp8>(args, rows);
    LoadedKeys<Shape, kIsFp8> keys(thread);
    LoadedValues<Shape, kIsFp8> values(thread);
    keys.load(key_rows, minimum(slots, last_slot));
    values.load(value_rows, minimum(slots, last_slot));
#pragma unroll 1
    for (u32 key = first; key < end; key += kKeys) {
      const bool has_next = key + kKeys < end;
      lds_.exchange.put(queries, keys);
      slots = minimum(next_slots, last_slot);
      if (has_next) keys.load(key_rows, slots);
      next_slots = load_slots(key + 2 * kKeys);
      lds_barrier();
      const Products<Shape> products = lds_.exchange.get(queries);
      values.put(lds_.values);
      if (has_next) values.load(value_rows, slots);
      lds_barrier();
      Scores<Shape::kKeySteps> scores = scores_of(products, inner, args.scoring.outer);
      visibility.hide(scores, key);
      sums_.add(scores, lds_.values, Exchange::first_value_tile());
    }
  }

  static SGLK_DEVICE Scores<Shape::kKeySteps> scores_of(Products<Shape> products, float inner, float outer) {
#pragma unroll
    for (auto& each : products.items) each = each * inner;
    if (outer != 0) {
      const auto capped = [&](float x) {
        return fma(-2 * outer, sigmoid_of_exponent(2 * kLog2E * x), outer);
      };
#pragma unroll
      for (auto& each : products.items) each = map(capped, each);
    }
    return tile::generate<Shape::kKeySteps>(
        [&](int step) { return tile::as_fragment(products[2 * step], products[2 * step + 1]); });
  }

  const Task& task_;
  Lds& lds_;
  WeightedSums<Shape, Exchange::kValueTiles> sums_;
};

template <class T, int kWidth, int kRows, int kKeys>
SGLK_DEVICE void attend(const AttentionArgs& args) {
  using Block = Attention<AttentionShape<T, kWidth, kRows / tile::kSide, kKeys>>;
  SGLK_SHARED typename Block::Lds lds;
#pragma unroll 1
  for (u32 request = Stretch<kRows>(args).first_request();; ++request) {
    const Task task = Stretch<kRows>(reread(args)).task_for(request);
    if (task.first_stage < task.end_stage) Block(task, lds).run(args);
    if (task.is_last) return;
  }
}

}  // namespace sglk
