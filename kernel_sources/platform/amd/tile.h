// One product for every matrix unit: sums[x][y] += the sum over k of X[x][k] * Y[y][k], for 16 rows of X, 16
// of Y and 32 values of k. The whole wave takes part.
//
// A row is four quarters, each a `Run` of 8 values. A `Fragment` spreads a matrix's 64 runs over the wave,
// one copy of each. Any order of k is right if X and Y share it, so a run is always 16 consecutive bytes of
// memory.
#pragma once

#include "kernel_sources/platform/amd/wave.h"

namespace sglk::tile {

// The sums that a lane holds, and the rows of X that they belong to.
constexpr int kSums = kSide * kSide / kWaveSize, kOwnXs = 1;

// Y may be cut to this many rows, for less work.
constexpr int kLeastYs = kSide;

// Where run `r` of a lane's fragment lies.
SGLK_DEVICE u32 fragment_row(int /*r*/, u32 lane = lane_index()) {
  return lane % kSide;
}
SGLK_DEVICE u32 fragment_quarter(int r, u32 lane = lane_index()) {
  return lane / kSide + 2 * r;
}

// The inverse: `r * kWaveSize + lane`.
constexpr u32 fragment_slot(u32 row, u32 quarter) {
  return quarter * kSide + row;
}

// The lane's row `own` of X is `fragment_row(own)`. These say which of them a run or a sum belongs to.
constexpr int own_x_of_run(int /*r*/) {
  return 0;
}
constexpr int own_x_of_sum(int /*e*/) {
  return 0;
}

// Combines a value of each of the lanes that share a row of X. They all get the result.
template <class T, class Combine>
SGLK_DEVICE T reduce_row(T value, Combine combine) {
  value = combine(value, shuffle_xor<kSide>(value));
  if constexpr (kWaveSize == 64) value = combine(value, shuffle_xor<kWaveSize / 2>(value));
  return value;
}

// The row of Y that sum `e` belongs to.
SGLK_DEVICE u32 y_of_sum(int e, u32 lane = lane_index()) {
#if defined(SGLK_MATRIX_WMMA_GFX11)
  return 2 * e + lane / kSide;
#else
  return kSums * (lane / kSide) + e;
#endif
}

// The sums of two products can be the X of a third, with no exchange between lanes: see `as_fragment`. Row
// `y` of the Y of product `which` then stands at this k.
SGLK_DEVICE u32 depth_of_y(u32 which, u32 y) {
#if defined(SGLK_MATRIX_MFMA)
  return y / 4 * 8 + 4 * which + y % 4;
#elif defined(SGLK_MATRIX_WMMA_GFX11)
  return kSide * which + y % 2 * 8 + y / 2;
#else
  return kSide * which + y;
#endif
}

// Which of the two products' sums, counted through both, is value `i` of run `r`.
constexpr int sum_in_run(int r, int i) {
  return 8 * r + i;
}

// An `Operand` is what the instruction takes. It is the fragment, except that RDNA 3 wants whole rows in each
// lane.
#if defined(SGLK_MATRIX_WMMA_GFX11)
constexpr int kOperandRuns = kQuarters;
#else
constexpr int kOperandRuns = kFragmentRuns;
#endif

SGLK_DEVICE u32 operand_quarter(int r) {
  return kOperandRuns == kQuarters ? r : fragment_quarter(r);
}

// `Value` is a run, or the codes that stand for one.
template <class Value>
SGLK_DEVICE Value operand_run(const Value (&fragment)[kFragmentRuns], int r) {
  if constexpr (kOperandRuns == kFragmentRuns) {
    return fragment[r];
  } else {
    return shuffle(fragment[r / 2], fragment_row(r) + r % 2 * kSide);
  }
}

namespace detail {

template <class T, int kCount>
using Vector = T __attribute__((ext_vector_type(kCount)));

using Sums = Vector<float, kSums>;

// Chosen by target: `__has_builtin` is true for some that the target lacks, and those abort the compiler. A
// target uses one opcode for each type, as LLVM leaves out the wait between two different ones.
#if defined(__gfx950__)
using F16s = Vector<_Float16, 8>;
using BF16s = Vector<__bf16, 8>;
SGLK_DEVICE Sums multiply(F16s a, F16s b, Sums c) {
  return __builtin_amdgcn_mfma_f32_16x16x32_f16(a, b, c, 0, 0, 0);
}
SGLK_DEVICE Sums multiply(BF16s a, BF16s b, Sums c) {
  return __builtin_amdgcn_mfma_f32_16x16x32_bf16(a, b, c, 0, 0, 0);
}
#elif defined(SGLK_MATRIX_MFMA)
using F16s = Vector<_Float16, 4>;
using BF16s = Vector<short, 4>;
SGLK_DEVICE Sums multiply(F16s a, F16s b, Sums c) {
  return __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, 0, 0, 0);
}
SGLK_DEVICE Sums multiply(BF16s a, BF16s b, Sums c) {
  return __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, c, 0, 0, 0);
}
#elif defined(SGLK_MATRIX_WMMA_GFX11)
using F16s = Vector<_Float16, 16>;
using BF16s = Vector<short, 16>;
SGLK_DEVICE Sums multiply(F16s a, F16s b, Sums c) {
  return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, c);
}
SGLK_DEVICE Sums multiply(BF16s a, BF16s b, Sums c) {
  return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(a, b, c);
}
#elif defined(SGLK_MATRIX_WMMA_GFX12)
using F16s = Vector<_Float16, 8>;
using BF16s = Vector<short, 8>;
SGLK_DEVICE Sums multiply(F16s a, F16s b, Sums c) {
  return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, c);
}
SGLK_DEVICE Sums multiply(BF16s a, BF16s b, Sums c) {
  return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(a, b, c);
}
#else
using F16s = void;  // the catalogue of such a target has no kernel that multiplies
using BF16s = void;
#endif

}  // namespace detail

// `x` and `y` are the runs of two operands. T is F16 or BF16.
template <class T, int kYs, class Sums>
SGLK_DEVICE Sums multiply_runs(const Run* x, const Run* y, const Sums& before) {
  static_assert(kYs == kSide);
  using namespace detail;
  using Input = Conditional<kIsSame<T, F16>, F16s, BF16s>;
  auto sums = bit_cast<detail::Sums>(before);
#pragma unroll
  for (u32 at = 0; at < kOperandRuns * sizeof(Run); at += sizeof(Input)) {
    Input a, b;
    __builtin_memcpy(&a, reinterpret_cast<const u8*>(y) + at, sizeof a);
    __builtin_memcpy(&b, reinterpret_cast<const u8*>(x) + at, sizeof b);
    sums = multiply(a, b, sums);
  }
  return bit_cast<Sums>(sums);
}

// For a run of an X that a loop uses again and again.
SGLK_DEVICE Run to_keep(const Run& run) {
  return run;
}

// Goes between a product and any branch that differs among lanes. LLVM would move the product into the
// branch, where the inactive lanes no longer compute their part of its inputs.
template <class Sums>
SGLK_DEVICE void settle(Sums& sums) {
  auto vector = bit_cast<detail::Sums>(sums);
  asm volatile("" : "+v"(vector));
  sums = bit_cast<Sums>(vector);
}

}  // namespace sglk::tile
