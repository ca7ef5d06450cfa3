// An axis is one template parameter of a kernel, with every value that it may take.
#pragma once

#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "kernel_sources/platform/types.h"
#include "runtime/support/type_name.h"
#include "runtime/torch/dtype.h"

namespace sglk {

template <class T>
struct AxisValue {
  T value;
  std::string label;  // in the variant's name, unless empty
  std::string code;   // in the template argument list
};

template <class T>
using Axis = std::vector<AxisValue<T>>;

// For a `class T` parameter.
Axis<DType> types(std::initializer_list<DType> dtypes);
Axis<DType> float_types();
Axis<DType> half_types();

// The same with `kAnyHalf`, for a kernel whose rare layouts serve both 16-bit formats from one variant.
constexpr DType kAnyHalf = DType::kOther;
Axis<DType> with_any_half(Axis<DType> axis);

// The value of that axis which serves `dtype` in a common layout, or in a rare one.
constexpr DType variant_type(DType dtype, bool is_common) {
  return is_common || dtype == DType::kFloat32 ? dtype : kAnyHalf;
}

constexpr bool is_variant_type(DType dtype, bool is_common) {
  return dtype == DType::kFloat32 || is_common != (dtype == kAnyHalf);
}

constexpr FloatFormat float_format(DType dtype) {
  if (dtype == DType::kFloat32) return FloatFormat::kF32;
  return dtype == DType::kFloat16 ? FloatFormat::kF16 : FloatFormat::kBF16;
}

// Labelled as "k8" for the prefix "k".
Axis<int> numbers(const char* prefix, std::initializer_list<int> values);

Axis<bool> flag(const char* label_if_true, const char* label_if_false = "");

Axis<Fp8Format> fp8_formats();

// For an enumeration that host and device code share.
template <class Enum>
Axis<Enum> choices(std::initializer_list<std::pair<Enum, const char*>> labelled) {
  Axis<Enum> axis;
  for (const auto& [value, label] : labelled) {
    axis.push_back({value, label, type_name<Enum>() + "(" + std::to_string(static_cast<int>(value)) + ")"});
  }
  return axis;
}

}  // namespace sglk
