#include "runtime/operator/axis.h"

#include "runtime/support/report.h"

namespace sglk {
namespace {

AxisValue<DType> spelled(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return {dtype, "f32", "float"};
    case DType::kFloat16:
      return {dtype, "f16", "sglk::F16"};
    case DType::kBFloat16:
      return {dtype, "bf16", "sglk::BF16"};
    case DType::kUInt8:
      return {dtype, "u8", "sglk::u8"};
    case DType::kUInt16:
      return {dtype, "u16", "sglk::u16"};
    case DType::kUInt32:
      return {dtype, "u32", "sglk::u32"};
    case DType::kInt32:
      return {dtype, "i32", "sglk::i32"};
    case DType::kInt64:
      return {dtype, "i64", "sglk::i64"};
    default:
      fail("device code has no type for ", dtype);
  }
}

}  // namespace

Axis<DType> types(std::initializer_list<DType> dtypes) {
  Axis<DType> axis;
  for (const DType dtype : dtypes) axis.push_back(spelled(dtype));
  return axis;
}

Axis<DType> half_types() {
  return types({DType::kFloat16, DType::kBFloat16});
}

Axis<DType> float_types() {
  return types({DType::kFloat32, DType::kFloat16, DType::kBFloat16});
}

Axis<DType> with_any_half(Axis<DType> axis) {
  axis.push_back({kAnyHalf, "half", "sglk::AnyHalf"});
  return axis;
}

Axis<int> numbers(const char* prefix, std::initializer_list<int> values) {
  Axis<int> axis;
  for (const int value : values)
    axis.push_back({value, prefix + std::to_string(value), std::to_string(value)});
  return axis;
}

Axis<bool> flag(const char* label_if_true, const char* label_if_false) {
  return {{true, label_if_true, "true"}, {false, label_if_false, "false"}};
}

Axis<Fp8Format> fp8_formats() {
  return choices<Fp8Format>({{Fp8Format::kOcp, "ocp"}, {Fp8Format::kFnuz, "fnuz"}});
}

}  // namespace sglk
