// out = factor * the sum of a token's rows, one from each of its experts, added in order.
#include "kernel_sources/common/row_tile.h"
#include "kernel_sources/moe/sum_args.h"

namespace sglk {

// Adds the next kMost rows, or the `left` that remain, which are at least kLeast. All are in flight at once.
template <int kLeast, int kMost, class Tile, class T>
SGLK_DEVICE void add_terms(Floats<kRunLength>& sum, const Tile& tile, const T* first,
                           const ExpertSumArgs& args, u32 left) {
  using Term = typename Tile::template Loaded<T>;
  using Words = Pack<u32, sizeof(Term) / sizeof(u32)>;
  constexpr u32 kMinusZeros = sizeof(T) == 2 ? 0x80008000 : 0x80000000;  // adding them changes nothing

  // In reverse order, or the compiler hoists the first load out of the caller's branches and waits for it.
  Words terms[kMost];
#pragma unroll
  for (int i = kMost - 1; i >= 0; --i) {
    const u32 row = i < kLeast ? i : minimum<u32>(i, left - 1);  // the last is read again, from the cache
    terms[i] = bit_cast<Words>(tile.load(first + u64{row} * args.width));
  }
  issue_loads();
#pragma unroll
  for (int i = 0; i < kMost; ++i)
    sum = sum +
          widen(bit_cast<Term>(select(i < kLeast || i < left, terms[i], splat<Words::kSize>(kMinusZeros))),
                args.format);
}

template <class T, bool kAligned>
SGLK_DEVICE void sum_experts(const ExpertSumArgs& args) {
  // The usual 8 to 10 rows take one trip to memory, where registers allow.
  constexpr int kBatch = kAligned && sizeof(T) == 2 ? 10 : 5, kMany = kBatch * 4 / 5;
  const RowGroup<> group(args.grid);
  if (group.is_spare) return;
  const RowTile<1, kAligned, false> tile(group, args.width);
  const T* first = static_cast<const T*>(args.input) + u64{group.row} * args.terms * args.width;

  auto sum = splat<kRunLength>(-0.0F);
  i32 left = args.terms;
#pragma unroll 1
  for (; left > kMany; left -= kBatch, first += u64{kBatch} * args.width)
    add_terms<kMany + 1, kBatch>(sum, tile, first, args, left);
  if (left > kMany / 2) {
    add_terms<kMany / 2 + 1, kMany>(sum, tile, first, args, left);
  } else if (left > 0) {
    add_terms<1, kMany / 2>(sum, tile, first, args, left);
  }
  tile.store(static_cast<T*>(args.out) + u64{group.row} * args.width,
             narrow<T>(sum * args.factor, args.format));
}

}  // namespace sglk
