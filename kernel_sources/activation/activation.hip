// out = f(gate) * value, or f(input) alone. Threads cover the rows end to end, so that narrow rows leave none
// of them idle.
#include "kernel_sources/activation/activation_args.h"
#include "kernel_sources/activation/functions.h"
#include "kernel_sources/common/pack.h"

namespace sglk {

template <class T, Activation kActivation, bool kPacked>
SGLK_DEVICE void activate(const ActivationArgs& args) {
  using Item = Pack<T, kPacked ? kPackBytes / sizeof(T) : 1>;
  constexpr int kItems = activation_items_per_thread(kActivation, kPacked);
  const u32 first = block_index() * (kItems * kActivationThreads) + thread_index();

  // Threads past the end load the last item again, so that no branch comes between the loads.
  Item gates[kItems], values[kItems];
  Item* outs[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const u32 item = minimum(first + i * kActivationThreads, args.items - 1);
    const u32 row = item / args.items_per_row, column = item % args.items_per_row;
    const Item* gate = static_cast<const Item*>(args.input) + row * args.input_stride + column;
    gates[i] = load(gate);
    if constexpr (is_gated(kActivation)) values[i] = load(gate + args.value_offset);
    outs[i] = static_cast<Item*>(args.out) + row * args.out_stride + column;
  }
  issue_loads();

#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    auto results = widen(gates[i]);
#pragma unroll
    for (int j = 0; j < Item::kSize; ++j) {
      results[j] = activation<kActivation>(results[j]);
      if constexpr (is_gated(kActivation)) results[j] *= widen(values[i])[j];
    }
    if (first + i * kActivationThreads < args.items) store(outs[i], narrow<T>(results));
  }
}

}  // namespace sglk
