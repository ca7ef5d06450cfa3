// out = f(gate) * value, or f(input) alone. A thread writes one aligned pack of `out`. Threads cover the rows
// end to end, so that narrow rows leave none of them idle.
#include "kernel_sources/activation/activation_args.h"
#include "kernel_sources/activation/functions.h"
#include "kernel_sources/common/any_float.h"
#include "kernel_sources/common/row.h"
#include "kernel_sources/common/unaligned.h"

namespace sglk {

template <Activation kActivation, int kCount>
SGLK_DEVICE Floats<kCount> activated(const Floats<kCount>& gates, const Floats<kCount>& values) {
  const auto x = map([](float gate) { return activation<kActivation>(gate); }, gates);
  return is_gated(kActivation) ? x * values : x;
}

template <int kCount>
SGLK_DEVICE Floats<kCount> activated(Activation function, const Floats<kCount>& gates,
                                     const Floats<kCount>& values) {
  if (function == Activation::kSilu) return activated<Activation::kSilu>(gates, values);
  if (function == Activation::kGelu) return activated<Activation::kGelu>(gates, values);
  if (function == Activation::kGeluTanh) return activated<Activation::kGeluTanh>(gates, values);
  return activated<Activation::kGeluQuick>(gates, values);
}

template <class T, Activation kActivation>
SGLK_DEVICE void activate(const ActivationArgs& args) {
  constexpr int kSize = Pack<T>::kSize;
  const RowGroup<> group(args.grid);
  if (group.is_spare) return;
  const u32 row = group.row, column = group.lane * kSize;
  const T* gate = static_cast<const T*>(args.input) + row * args.input_stride + column;
  const Pack<T> gates = load_pack<kSize>(gate);
  const Pack<T> values = is_gated(kActivation) ? load_pack<kSize>(gate + args.value_offset) : gates;
  store_pack(static_cast<T*>(args.out) + row * args.out_stride + column,
             narrow<T>(activated<kActivation>(widen(gates), widen(values))));
}

// A thread's pack may overhang its row. What it reads of the neighbouring rows is not stored.
template <class T>
SGLK_DEVICE void activate_unaligned(const ActivationArgs& args) {
  constexpr int kSize = Pack<T>::kSize, kReach = StraddledPack<T>::kReach;
  const RowGroup<> group(args.grid);
  if (group.is_spare) return;
  const T* input = static_cast<const T*>(args.input);
  T* out_row = static_cast<T*>(args.out) + group.row * args.out_stride;
  const i32 column = group.lane * kSize - misalignment(out_row) / sizeof(T);
  const i64 input_row = group.row * args.input_stride, gate = input_row + column,
            value = gate + args.value_offset;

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
      each_value[i] = load(input + at + args.value_offset);
    }
    gates = bit_cast<Pack<u32>>(each_gate);
    values = bit_cast<Pack<u32>>(each_value);
  }

  const auto floats = [&](const Pack<u32>& words) { return widen(bit_cast<Pack<T>>(words), args.format); };
  const Pack<T> results = narrow<T>(activated(args.activation, floats(gates), floats(values)), args.format);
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

}  // namespace sglk
