// Rotates pairs of columns in place. A thread holds two runs of each of its heads: one from either half of
// the rotated columns or, where runs are single elements, those of one pair.
#include "kernel_sources/common/any_float.h"
#include "kernel_sources/common/rotate.h"
#include "kernel_sources/common/row.h"
#include "kernel_sources/rope/rope_args.h"

namespace sglk {

// Which columns and table entries a thread's pairs are.
template <class T, bool kNeox, int kRun>
struct Pairing {
  using Run = Pack<T, kRun>;

  // Longer interleaved runs hold whole pairs. Otherwise, pair i is element i of each run.
  static constexpr bool kWithinRuns = !kNeox && kRun > 1;

  static SGLK_DEVICE u32 column(int run, u32 thread, u32 pairs) {
    if constexpr (kWithinRuns && kRun == 2) {
      // With an odd number of pairs, the last thread has no second run, so it repeats its first.
      const u32 wanted = 2 * thread + run * (pairs + pairs % 2);
      return wanted < 2 * pairs ? wanted : 2 * thread;
    }
    return kNeox || kWithinRuns ? thread * kRun + run * pairs : 2 * thread + run;
  }

  static SGLK_DEVICE Run load_entries(const T* entries, u32 thread, u32 pairs) {
    if constexpr (kWithinRuns) {
      const Pack<T, kRun / 2> halves[]{load_pack<kRun / 2>(entries + column(0, thread, pairs) / 2),
                                       load_pack<kRun / 2>(entries + column(1, thread, pairs) / 2)};
      return bit_cast<Run>(halves);
    } else {
      return load_pack<kRun>(entries + thread * kRun);
    }
  }

  static SGLK_DEVICE float& member(Floats<kRun> (&runs)[2], int pair, int which) {
    return kWithinRuns ? runs[2 * pair / kRun][(2 * pair + which) % kRun] : runs[which][pair];
  }
};

// By whole words where it can. Every bit set is a NaN in each format.
template <class T, int kCount>
SGLK_DEVICE Pack<T, kCount> nan_unless(bool condition, const Pack<T, kCount>& values) {
  if constexpr (sizeof(values) % sizeof(u32) == 0) {
    using Bits = Pack<u32, sizeof(values) / sizeof(u32)>;
    return bit_cast<Pack<T, kCount>>(select(condition, bit_cast<Bits>(values), splat<Bits::kSize>(~0U)));
  } else {
    return {T{condition ? values[0].bits : u16{0xFFFF}}};
  }
}

template <class T, class Table, bool kNeox, RopeAccess kAccess>
SGLK_DEVICE void rope(const RopeArgs& args) {
  constexpr int kRun = rope_run(kAccess, sizeof(T)), kHeads = rope_heads_per_thread(kAccess, sizeof(T));
  using Pairs = Pairing<Table, kNeox, kRun>;
  const RowGroup<> group(args.grid);
  if (group.is_spare) return;
  const u32 token = group.row, in_token = group.lane;
  const u32 batch = token / args.tokens_per_batch, step = token % args.tokens_per_batch;
  const u32 first_head = in_token / args.threads_per_head * kHeads,
            in_head = in_token % args.threads_per_head;
  const u64 position =
      load(args.token_positions + batch * args.position_batch_stride + step * args.position_token_stride);

  const auto token_in = [&](const RopeHeads& heads) {
    return static_cast<T*>(heads.data) + batch * heads.batch_stride + step * heads.token_stride;
  };
  T* const query = token_in(args.query);
  T* const key = token_in(args.key);
  const u32 columns[]{Pairs::column(0, in_head, args.pairs), Pairs::column(1, in_head, args.pairs)};
  T* heads[kHeads];
  Pack<T, kRun> runs[kHeads][2];
#pragma unroll
  for (int i = 0; i < kHeads; ++i) {
    const u32 head = minimum(first_head + i, args.heads - 1);
    heads[i] = head < args.query_heads ? query + head * args.query.head_stride
                                       : key + (head - args.query_heads) * args.key.head_stride;
    runs[i][0] = load_pack<kRun>(heads[i] + columns[0]);
    runs[i][1] = load_pack<kRun>(heads[i] + columns[1]);
  }

  issue_loads();

  // A position outside the table gives NaN, rather than a fault or a plausible value.
  const bool in_table = position < args.positions;
  const Table* entries =
      static_cast<const Table*>(args.table) + (in_table ? position : 0) * args.table_stride;
  const auto cosines = Pairs::load_entries(entries, in_head, args.pairs);
  const auto sines = Pairs::load_entries(entries + args.pairs, in_head, args.pairs);
  issue_loads();

  with_known_type<T>(args.format, [&](auto type) {
    using Head = decltype(type);
    using Entry = Conditional<kIsSame<Table, T>, Head, Table>;
    const auto cos = widen(bit_cast<Pack<Entry, kRun>>(nan_unless(in_table, cosines)));
    const auto sin = widen(bit_cast<Pack<Entry, kRun>>(sines));
#pragma unroll
    for (int i = 0; i < kHeads; ++i) {
      Floats<kRun> x[]{widen(bit_cast<Pack<Head, kRun>>(runs[i][0])),
                       widen(bit_cast<Pack<Head, kRun>>(runs[i][1]))};
#pragma unroll
      for (int pair = 0; pair < kRun; ++pair) {
        rotate_pair<Entry>(Pairs::member(x, pair, 0), Pairs::member(x, pair, 1), cos[pair], sin[pair]);
      }
      if (i == 0 || first_head + i < args.heads) {
        Head* const head = reinterpret_cast<Head*>(heads[i]);
        store_pack(head + columns[0], narrow_results_of<Head, Entry>(x[0]));
        store_pack(head + columns[1], narrow_results_of<Head, Entry>(x[1]));
      }
    }
  });
}

}  // namespace sglk
