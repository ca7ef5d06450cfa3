// out = f(gate) * value, or f(input) alone. A thread writes one aligned pack of `out`. Threads cover the rows
// end to end, so that narrow rows leave none of them idle.
#include "kernel_sources/activation/activation_args.h"
#include "kernel_sources/activation/functions.h"
#include "kernel_sources/common/row.h"
#include "kernel_sources/common/unaligned.h"

namespace sglk {

template <Activation kActivation, class T>
SGLK_DEVICE Pack<T> activated(const Pack<T>& gates, const Pack<T>& values) {
  const auto x = map([](float gate) { return activation<kActivation>(gate); }, widen(gates));
  return narrow<T>(is_gated(kActivation) ? x * widen(values) : x);
}

// The pack at `column` may overhang its row. What it reads of the neighbouring rows is not stored.
template <Activation kActivation, class T>
SGLK_DEVICE void activate_unaligned(const ActivationArgs& args, T* out_row, i64 input_row, i32 column) {
  constexpr int kSize = Pack<T>::kSize, kReach = StraddledPack<T>::kReach;
  const T* input = static_cast<const T*>(args.input);
  const i64 gate = input_row + column, value = gate + (is_gated(kActivation) ? args.value_offset : 0);

  Pack<u32> gates, values;  // as words, or the branches would meet with each element in a register
  if (gate >= kReach && value + kReach <= args.last_input) {
    const StraddledPack<T> around_gates(input + gate), around_values(input + value);
    gates = around_gates.words();
    values = around_values.words();
  } else {  // at either end of the whole tensor
    Pack<T> each_gate, each_value;
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      const i64 at = input_row + minimum(maximum(column + i, 0), args.width - 1);
      each_gate[i] = load(input + at);
      each_value[i] = load(input + at + (value - gate));
    }
    gates = bit_cast<Pack<u32>>(each_gate);
    values = bit_cast<Pack<u32>>(each_value);
  }

  const Pack<T> results = activated<kActivation>(bit_cast<Pack<T>>(gates), bit_cast<Pack<T>>(values));
  if (column >= 0 && column + kSize <= args.width) {
    store_pack(out_row + column, results);
  } else {
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      if (static_cast<u32>(column + i) < static_cast<u32>(args.width))
        store(out_row + column + i, results[i]);
    }
  }
}

template <class T, Activation kActivation, bool kAligned>
SGLK_DEVICE void activate(const ActivationArgs& args) {
  constexpr int kSize = Pack<T>::kSize;
  const RowGroup<> group(args.grid);
  if (group.is_spare) return;
  const u32 row = group.row, column = group.lane * kSize;
  T* out_row = static_cast<T*>(args.out) + row * args.out_stride;

  if constexpr (kAligned) {
    const T* gate = static_cast<const T*>(args.input) + row * args.input_stride + column;
    const Pack<T> gates = load_pack<kSize>(gate);
    const Pack<T> values = is_gated(kActivation) ? load_pack<kSize>(gate + args.value_offset) : gates;
    store_pack(out_row + column, activated<kActivation>(gates, values));
  } else {
    activate_unaligned<kActivation>(args, out_row, row * args.input_stride,
                                    column - misalignment(out_row) / sizeof(T));
  }
}

}  // namespace sglk
