// Sets forbidden logits to minus infinity. Packs follow addresses rather than tokens, so that a row of any
// length and alignment is written 16 bytes at a time, but for its two ends.
#include "kernel_sources/common/math.h"
#include "kernel_sources/common/pack.h"
#include "kernel_sources/grammar/token_mask_args.h"

namespace sglk {

template <class Bits>
SGLK_DEVICE Pack<u32> blend(Pack<u32> words, u32 forbidden, u32 minus_infinity) {
#pragma unroll
  for (int i = 0; i < words.kSize; ++i) {
    const u32 replaced = sizeof(Bits) == 4
                             ? (forbidden >> i & 1) * ~0U
                             : (forbidden >> 2 * i & 1) * 0xFFFFU | (forbidden >> 2 * i & 2) * 0x7FFF8000U;
    words[i] = (words[i] & ~replaced) | (minus_infinity & replaced);
  }
  return words;
}

// A row, as whole packs from `first_whole` to `end_whole`, and a few loose tokens on either side.
template <class Bits>
struct MaskedRow {
  static constexpr u32 kPackTokens = kPackBytes / sizeof(Bits);

  SGLK_DEVICE MaskedRow(const TokenMaskArgs& args, u32 row)
      : logits(static_cast<Bits*>(args.logits) + row * args.logits_stride),
        mask(args.mask + row * args.mask_stride),
        first_whole(minimum<u32>(-reinterpret_cast<u64>(logits) % kPackBytes / sizeof(Bits), args.tokens)),
        end_whole(args.tokens - (args.tokens - first_whole) % kPackTokens) {}

  Bits* logits;
  const u32* mask;
  u32 first_whole;
  u32 end_whole;
};

template <class Bits>
SGLK_DEVICE void mask_packs(const MaskedRow<Bits>& row, u32 first_pack, u32 minus_infinity) {
  constexpr u32 kTokens = MaskedRow<Bits>::kPackTokens, kAll = (1U << kTokens) - 1;
  constexpr u32 kMaxSingleStores = 3;
  constexpr int kPacks = kTokenMaskPacksPerThread;
  const auto wanted = [&](int i) { return row.first_whole + (first_pack + i * kTokenMaskThreads) * kTokens; };
  const auto token = [&](int i) { return minimum(wanted(i), row.end_whole - kTokens); };
  const auto pack_at = [&](int i) { return reinterpret_cast<Pack<u32>*>(row.logits + token(i)); };

  u64 words[kPacks];
#pragma unroll
  for (int i = 0; i < kPacks; ++i) {
    words[i] = u64{load(row.mask + (token(i) + kTokens - 1) / 32)} << 32 | load(row.mask + token(i) / 32);
  }
  await_loads();

  u32 forbidden[kPacks], most_in_a_pack = 0;
#pragma unroll
  for (int i = 0; i < kPacks; ++i) {
    forbidden[i] =
        ~static_cast<u32>(words[i] >> token(i) % 32) & opaque(wanted(i) < row.end_whole ? kAll : 0);
    most_in_a_pack = maximum<u32>(most_in_a_pack, popcount(forbidden[i]));
  }

  // Where nearly all is allowed, storing single tokens saves the trip that reads their packs.
  if (ballot(most_in_a_pack > kMaxSingleStores) == 0) {
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
#pragma unroll 1
      for (u32 left = forbidden[i]; left != 0; left &= left - 1)
        store(row.logits + token(i) + count_trailing_zeros(left), static_cast<Bits>(minus_infinity));
    }
    return;
  }

  // Only a pack that is partly forbidden needs reading.
  Pack<u32> packs[kPacks]{};
#pragma unroll
  for (int i = 0; i < kPacks; ++i) {
    if (forbidden[i] != 0 && forbidden[i] != kAll) packs[i] = load(pack_at(i));
  }
  await_loads();
#pragma unroll
  for (int i = 0; i < kPacks; ++i) {
    if (forbidden[i] != 0) store(pack_at(i), blend<Bits>(packs[i], forbidden[i], minus_infinity));
  }
}

template <class Bits>
SGLK_DEVICE void mask_tokens(const TokenMaskArgs& args) {
  const u32 selection = args.first_selection + block_index() / args.blocks_per_row;
  const u32 index = args.selected_rows ? load(args.selected_rows + selection) : selection;
  if (index >= args.rows) return;  // a negative index is a large one here
  const MaskedRow<Bits> row(args, index);

  const u32 block = block_index() % args.blocks_per_row, thread = thread_index();
  if (row.end_whole > row.first_whole) {
    const u32 first_pack = block * (kTokenMaskPacksPerThread * kTokenMaskThreads) + thread;
    mask_packs<Bits>(row, first_pack, args.minus_infinity);
  }
  const u32 loose = thread < row.first_whole ? thread : thread - row.first_whole + row.end_whole;
  if (block == 0 && loose < args.tokens && (load(row.mask + loose / 32) >> loose % 32 & 1) == 0) {
    store(row.logits + loose, static_cast<Bits>(args.minus_infinity));
  }
}

// For decode, where latency counts: every row is masked and is whole packs. The logits are loaded together
// with the mask, although the mask may turn out not to need them.
template <class Bits>
SGLK_DEVICE void mask_few_tokens(const FewTokensArgs& args) {
  const u32 wanted = (block_index() * kTokenMaskThreads + thread_index()) * (kPackBytes / sizeof(Bits));
  const u32 token = minimum(wanted, args.last_pack_token);  // threads past the end repeat the last store
  Bits* logits = static_cast<Bits*>(args.logits) + block_index_y() * args.logits_stride + token;
  const u32 allowed = load(args.mask + block_index_y() * args.mask_stride + token / 32);
  auto* pack = reinterpret_cast<Pack<u32>*>(logits);
  const Pack<u32> words = load(pack);
  issue_loads();
  const u32 forbidden = ~allowed >> token % 32 & ((1U << kPackBytes / sizeof(Bits)) - 1);
  if (forbidden != 0) store(pack, blend<Bits>(words, forbidden, args.minus_infinity));
}

}  // namespace sglk
