// Rotates neighbouring columns of whole heads into new tensors. A thread holds one run of a head.
#include "kernel_sources/common/any_float.h"
#include "kernel_sources/common/rotate.h"
#include "kernel_sources/common/row.h"
#include "kernel_sources/rope/rope_copy_args.h"

namespace sglk {

SGLK_DEVICE void rope_copy(const RopeCopyArgs& args) {
  constexpr int kPairs = kRunLength / 2;
  const RowGroup<> group(args.grid);
  if (group.is_spare) return;
  const u32 token = group.row, head = group.lane / args.threads_per_head;
  const u32 column = group.lane % args.threads_per_head * kRunLength;
  const auto run_in = [&](const Rows& query, const Rows& key) {
    AnyHalf* const in_query = query.at<AnyHalf>(token, head);
    AnyHalf* const in_key = key.at<AnyHalf>(token, head - args.query_heads);
    return (head < args.query_heads ? in_query : in_key) + column;
  };
  const u64 position = load(args.token_positions + token);
  const auto run = load_pack<kRunLength>(run_in(args.query, args.key));
  issue_loads();

  const bool in_table = position < args.positions;
  const float* entries = args.table + (in_table ? position : 0) * args.head_size + column / 2;
  const auto cosines = load_pack<kPairs>(entries), sines = load_pack<kPairs>(entries + args.head_size / 2);
  issue_loads();

  Floats<kRunLength> x = widen(run, args.format);
#pragma unroll
  for (int pair = 0; pair < kPairs; ++pair) {
    // A position outside the table gives NaN, rather than a fault or a plausible value.
    rotate_pair(x[2 * pair], x[2 * pair + 1], in_table ? cosines[pair] : bit_cast<float>(~0U), sines[pair]);
  }
  store_pack(run_in(args.query_out, args.key_out), narrow<AnyHalf>(x, args.format));
}

}  // namespace sglk
