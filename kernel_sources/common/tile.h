// The matrix unit's product, on packs. `platform/amd/tile.h` says where each element lies.
#pragma once

#include "kernel_sources/common/pack.h"
#include "kernel_sources/platform/matrix.h"

namespace sglk::tile {

constexpr int kRunValues = kDepth / kQuarters;

// With fewer rows than kSide, these are the first runs and sums of the whole ones.
template <int kRows = kSide>
using Operand = Pack<Run, kOperandRuns * kRows / kSide>;
template <int kYs = kSide>
using Sums = Floats<kSums * kYs / kSide>;

template <class Value = Run>
using Fragment = Pack<Value, kFragmentRuns>;

// The pack of `function(0)`, `function(1)` and so on.
template <int kCount, class Function>
SGLK_DEVICE auto generate(Function function) {
  Pack<decltype(function(0)), kCount> pack;
#pragma unroll
  for (int i = 0; i < kCount; ++i) pack[i] = function(i);
  return pack;
}

template <class Value>
SGLK_DEVICE Pack<Value, kOperandRuns> to_operand(const Fragment<Value>& fragment) {
  return generate<kOperandRuns>([&](int r) { return operand_run(fragment.items, r); });
}

// Through LDS, in the order of the slots, which no bank conflict slows.
SGLK_DEVICE void put_fragment(Run* slots, const Fragment<>& fragment) {
#pragma unroll
  for (int r = 0; r < kFragmentRuns; ++r) slots[r * kWaveSize + lane_index()] = fragment[r];
}

SGLK_DEVICE Operand<> operand_at(const Run* slots) {
  return generate<kOperandRuns>(
      [&](int r) { return slots[fragment_slot(fragment_row(r), operand_quarter(r))]; });
}

// `sums` plus X times Y transposed.
template <class T, int kYRuns, int kCount>
SGLK_DEVICE Floats<kCount> multiply(const Operand<>& x, const Pack<Run, kYRuns>& y,
                                    const Floats<kCount>& sums) {
  return multiply_runs<T, kSide * kYRuns / kOperandRuns>(x.items, y.items, sums);
}

// `sums += X Y`, as product `i` of an unrolled loop whose Ys come from LDS. Left alone, the compiler fetches
// them all before it multiplies any, and spills.
template <class T>
SGLK_DEVICE void multiply_in_turn(int i, const Operand<>& x, const Operand<>& y, Sums<>& sums) {
  constexpr int kRunsAtOnce = 8;
  sums = multiply<T>(x, y, sums);
  settle(sums);
  if ((i + 1) * kOperandRuns % kRunsAtOnce == 0) scheduling_barrier();
}

SGLK_DEVICE Fragment<Floats<kRunValues>> as_fragment(const Sums<>& first, const Sums<>& second) {
  const auto both = join(Pack<Sums<>, 2>{first, second});
  return generate<kFragmentRuns>(
      [&](int r) { return generate<kRunValues>([&](int i) { return both[sum_in_run(r, i)]; }); });
}

// Eight bytes of kDeviceFp8Format.
template <class T>
SGLK_DEVICE Run widen_fp8(const Pack<u32, 2>& quads) {
  return {{widen_fp8_pair<T, 0>(quads[0]), widen_fp8_pair<T, 1>(quads[0]), widen_fp8_pair<T, 0>(quads[1]),
           widen_fp8_pair<T, 1>(quads[1])}};
}

// `sum` plus the dot product of two runs, without the matrix unit.
template <class T>
SGLK_DEVICE float dot(const Run& a, const Run& b, float sum) {
#pragma unroll
  for (int i = 0; i < kRunValues / 2; ++i) {
    if constexpr (kIsSame<T, F16> ? kHasF16Dot : kHasBf16Dot) {
      sum = native_dot2<T>(a.pairs[i], b.pairs[i], sum);
    } else {
      const Floats<2> x = widen(bit_cast<Pack<T, 2>>(a.pairs[i])),
                      y = widen(bit_cast<Pack<T, 2>>(b.pairs[i]));
      sum = fma(x[1], y[1], fma(x[0], y[0], sum));
    }
  }
  return sum;
}

}  // namespace sglk::tile
