// Floats whose format is known only at run time. Rare layouts take these, so that they need fewer variants.
// Each function also takes the types that are known at compile time, and then ignores the format.
#pragma once

#include "kernel_sources/common/pack.h"

namespace sglk {

// Calls `function` with a value of the type that `T` stands for. The branch is the same in every lane.
template <class T, class Function>
SGLK_DEVICE auto with_known_type(FloatFormat format, Function function) {
  if constexpr (kIsSame<T, AnyHalf>) {
    return format == FloatFormat::kBF16 ? function(BF16{}) : function(F16{});
  } else {
    return function(T{});
  }
}

SGLK_DEVICE float widen(AnyHalf x, FloatFormat format) {
  const float as_bf16 = widen(BF16{x.bits}), as_f16 = widen(F16{x.bits});
  return format == FloatFormat::kBF16 ? as_bf16 : as_f16;
}

template <class Known>
SGLK_DEVICE auto widen(const Known& x, FloatFormat /*format*/) {
  return widen(x);
}

template <int kCount>
SGLK_DEVICE Floats<kCount> widen(const Pack<AnyHalf, kCount>& x, FloatFormat format) {
  return with_known_type<AnyHalf>(
      format, [&](auto type) { return widen(bit_cast<Pack<decltype(type), kCount>>(x)); });
}

template <class T, int kCount>
SGLK_DEVICE Pack<T, kCount> narrow(const Floats<kCount>& x, FloatFormat format) {
  return with_known_type<T>(format,
                            [&](auto type) { return bit_cast<Pack<T, kCount>>(narrow<decltype(type)>(x)); });
}

// Element `index` of an array in any of the three formats. It waits for the load, so issue other loads first.
SGLK_DEVICE float load_float(const void* array, u32 index, FloatFormat format) {
  if (format == FloatFormat::kF32) return load(offset_by(static_cast<const float*>(array), index));
  return widen(load(offset_by(static_cast<const AnyHalf*>(array), index)), format);
}

}  // namespace sglk
