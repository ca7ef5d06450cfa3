// out = f(gate) * value, or f(input) alone. Threads cover the rows end to end, so that narrow rows leave none
// of them idle.
#include "kernel_sources/activation/activation_args.h"
#include "kernel_sources/activation/functions.h"
#include "kernel_sources/common/pack.h"

namespace sglk {

template <class T, Activation kActivation, bool kPacked>
SGLK_DEVICE void activate(const ActivationArgs& args) {
  using Item = Pack<T, kPacked ? kPackBytes / sizeof(T) : 1>;
  constexpr int kItems = activation_items_per_thread(kPacked);
  const u32 thread = block_index() * kActivationThreads + thread_index();
  if (thread >= args.threads) return;
  const u32 row = thread / args.threads_per_row;
  const Item* input = static_cast<const Item*>(args.input) + row * args.input_stride;
  Item* out = static_cast<Item*>(args.out) + row * args.out_stride;
  const auto column = [&](int i) { return thread % args.threads_per_row + i * args.threads_per_row.value(); };

  Item gates[kItems], values[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const u32 within_row = i == 0 ? column(i) : minimum(column(i), args.items_per_row - 1);
    gates[i] = load(input + within_row);
    if constexpr (is_gated(kActivation)) values[i] = load(input + args.value_offset + within_row);
  }
  issue_loads();

  Item results[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    auto x = widen(gates[i]);
#pragma unroll
    for (int j = 0; j < Item::kSize; ++j) {
      x[j] = activation<kActivation>(x[j]);
      if constexpr (is_gated(kActivation)) x[j] *= widen(values[i])[j];
    }
    results[i] = narrow<T>(x);
  }
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (i == 0 || column(i) < args.items_per_row) store(out + column(i), results[i]);
  }
}

}  // namespace sglk
