// Normalizes and rotates the heads of the query and the key in place, and stores the key and the value in the
// KV cache. Each step is optional. A lane holds two runs of a head: one from either half of the rotated
// columns, so that it has both members of its pairs, or else two that are not rotated. With many tokens it
// holds those of kHeads heads, which share the angles and the weights.
#include "kernel_sources/common/quantize.h"
#include "kernel_sources/common/rotate.h"
#include "kernel_sources/common/row.h"
#include "kernel_sources/rope/qk_args.h"

namespace sglk {

struct TwoRuns {
  SGLK_DEVICE TwoRuns(u32 lane, u32 rotated) : are_rotated(lane * kQkColumnsPerLane < rotated) {
    first = lane * (are_rotated ? kRunLength : kQkColumnsPerLane);
    second = first + (are_rotated ? rotated / 2 : kRunLength);
  }

  template <class T>
  SGLK_DEVICE Pack<T, kQkColumnsPerLane> load(const T* head) const {
    return join(Pack<Pack<T, kRunLength>, 2>{load_pack<kRunLength>(offset_by(head, first)),
                                             load_pack<kRunLength>(offset_by(head, second))});
  }

  template <class T>
  SGLK_DEVICE void store(T* head, const Pack<T, kQkColumnsPerLane>& values) const {
    store_pack(offset_by(head, first), split<2>(values)[0]);
    store_pack(offset_by(head, second), split<2>(values)[1]);
  }

  bool are_rotated;
  u32 first;
  u32 second;
};

// The cosines or sines of a lane's eight pairs.
SGLK_DEVICE Floats<kRunLength> load_angles(const float* entries, const TwoRuns& runs, bool is_neox) {
  constexpr int kHalf = kRunLength / 2;
  const u32 low = is_neox ? runs.first : runs.first / 2, high = is_neox ? low + kHalf : runs.second / 2;
  return join(Pack<Floats<kHalf>, 2>{load_pack<kHalf>(offset_by(entries, low)),
                                     load_pack<kHalf>(offset_by(entries, high))});
}

// Word by word: a choice between references would move the arguments to private memory.
template <class T>
SGLK_DEVICE T choose(bool condition, const T& a, const T& b) {
  using AsWords = Pack<u32, sizeof(T) / sizeof(u32)>;
  return bit_cast<T>(select(condition, bit_cast<AsWords>(a), bit_cast<AsWords>(b)));
}

SGLK_DEVICE void rotate(Floats<kQkColumnsPerLane>& x, const Floats<kRunLength>& cos,
                        const Floats<kRunLength>& sin, bool is_neox) {
  if (is_neox) {
#pragma unroll
    for (int i = 0; i < kRunLength; ++i) rotate_pair(x[i], x[kRunLength + i], cos[i], sin[i]);
  } else {
#pragma unroll
    for (int i = 0; i < kRunLength; ++i) rotate_pair(x[2 * i], x[2 * i + 1], cos[i], sin[i]);
  }
}

template <class T, int kHeads, int kLanes>
SGLK_DEVICE void qk_norm_rope_store(const QkArgs& args) {
  using Part = Pack<T, kQkColumnsPerLane>;
  const RowGroup<kLanes> group(args.grid);
  const u32 workgroup_row = args.grid.first_row + group.rows_before(args.grid, block_index() * kRowThreads);
  const bool is_query = workgroup_row < args.k.first_row, is_value = workgroup_row >= args.v.first_row;
  const QkSection section = choose(is_query, args.q, choose(is_value, args.v, args.k));
  const u32 index = group.row - section.first_row, row = minimum(index, section.rows - 1);
  const u32 token = row / section.rows_per_token, first_head = row % section.rows_per_token * kHeads;

  const KvCaches& caches = args.caches;
  const bool has_angles = args.positions && !is_value, has_slot = caches.slots && !is_query;
  const u64 position = has_angles ? load(args.positions + token) : 0;
  const u64 slot = has_slot ? load(caches.slots + token) : 0;
  const TwoRuns runs(group.lane, args.rotated);
  Part inputs[kHeads], weight;
#pragma unroll
  for (int i = 0; i < kHeads; ++i)
    inputs[i] = runs.load(
        section.heads.at<T>(token, i == 0 ? first_head : minimum(first_head + i, section.head_count - 1)));
  if (section.weight) weight = runs.load(static_cast<const T*>(section.weight));
  const float* const given_scale = choose(is_value, caches.v_scale, caches.k_scale);
  const float scale = given_scale ? load_constant(given_scale) : 1.0F;
  issue_loads();
  const bool rotates = has_angles && runs.are_rotated;
  Floats<kRunLength> cos, sin;
  if (rotates) {
    const float* entries = args.table + u64{position < args.table_rows ? u32(position) : 0} * args.rotated;
    cos = load_angles(entries, runs, args.is_neox);
    sin = load_angles(entries + args.rotated / 2, runs, args.is_neox);
  }
  issue_loads();

  const bool is_stored = slot != 0 && slot < caches.slot_count;  // a negative one is large here
  const Rows cache = choose(is_value, caches.v, caches.k);
#pragma unroll
  for (int i = 0; i < kHeads; ++i) {
    const u32 head = first_head + i;
    auto x = widen(inputs[i]);
    if (section.weight) {
      const float squares = row_reduce(group, sum_of_squares(x), Sum{});
      const float factor = fast_rsqrt(fma(squares, args.reciprocal_of_width, args.eps));
      x = x * factor * (widen(weight) + args.weight_offset);
    }
    if (rotates) {
      // A position outside the table gives NaN, rather than a plausible value.
      if (i == 0 && position >= args.table_rows) cos = splat<kRunLength>(quiet_nan());
      rotate(x, cos, sin, args.is_neox);
    }
    if (index >= section.rows || (i > 0 && head >= section.head_count)) continue;

    auto words = bit_cast<Pack<u32, kRunLength>>(inputs[i]);  // as words, or each element takes a register
    if (section.weight || rotates) {
      words = bit_cast<decltype(words)>(narrow<T>(x));
      runs.store(section.heads.at<T>(token, head), bit_cast<Part>(words));
    }
    if (!is_stored) continue;
    const auto result = bit_cast<Part>(words);
    u8* const cached = cache.at<u8>(slot, head);
    if (caches.are_fp8) {
      runs.store(cached, quantized(widen(result), scale, {caches.format, fp8_max(caches.format)}));
    } else {
      runs.store(reinterpret_cast<T*>(cached), result);
    }
  }
}

}  // namespace sglk
