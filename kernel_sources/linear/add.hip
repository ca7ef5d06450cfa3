// The last launch of a product whose terms come from several workgroups. A thread adds eight outputs, in
// order.
#include "kernel_sources/common/any_float.h"
#include "kernel_sources/common/math.h"
#include "kernel_sources/linear/linear_args.h"

namespace sglk {

// `term(i)` loads, and `value(loaded)` gives what to add. A batch of loads is in flight at once.
template <int kBatch, class Term, class Value>
SGLK_DEVICE Floats<kAddedRun> add_terms(u32 count, Term term, Value value) {
  Floats<kAddedRun> sums{};
#pragma unroll 1
  for (u32 first = 0; first < count; first += kBatch) {
    decltype(term(0)) loaded[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) loaded[i] = term(minimum(first + i, count - 1));
    issue_loads();
#pragma unroll
    for (int i = 0; i < kBatch; ++i) sums = sums + select(first + i < count, value(loaded[i]), {});
  }
  return sums;
}

SGLK_DEVICE void add_parts(const AddPartsArgs& args) {
  const u32 first = (block_index() * kCopyThreads + thread_index()) * kAddedRun;
  if (first >= args.elements) return;
  const auto sums = add_terms<8>(
      args.count,
      [&](u32 part) { return load_pack<kAddedRun>(args.parts + u64{part} * args.elements + first); },
      [](const auto& part) { return part; });
  store_unaligned(static_cast<AnyHalf*>(args.out) + first, narrow<AnyHalf>(sums, args.format));
}

// The grid's x is the token.
SGLK_DEVICE void add_choices(const AddChoicesArgs& args) {
  struct Choice {
    Pack<u32> result;  // never written if the expert is absent
    u32 expert;
    float weight;
  };
  const u32 first = (block_index_y() * kCopyThreads + thread_index()) * kAddedRun;
  if (first >= args.width) return;
  const auto load_choice = [&](u32 choice) {
    const u32 pair = block_index() * args.choices + choice;
    const AnyHalf* result = static_cast<const AnyHalf*>(args.results) + u64{pair} * args.width + first;
    return Choice{load(reinterpret_cast<const Pack<u32>*>(result)),
                  static_cast<u32>(load_constant(args.experts + pair)), load_constant(args.weights + pair)};
  };
  const auto sums = add_terms<8>(args.choices, load_choice, [&](const Choice& choice) {
    const auto weighted = widen(bit_cast<Pack<AnyHalf>>(choice.result), args.format) * choice.weight;
    return select(choice.expert < args.expert_count, weighted, {});
  });
  store_unaligned(static_cast<AnyHalf*>(args.out) + u64{block_index()} * args.width + first,
                  narrow<AnyHalf>(sums * args.factor, args.format));
}

}  // namespace sglk
