// Between the dispatcher's stack and C++ parameters.
#pragma once

#include <cstring>
#include <optional>
#include <type_traits>

#include "runtime/torch/shim_api.h"
#include "runtime/torch/tensor_handle.h"

namespace sglk {

// Takes over what a slot owns. None of these throws, so every reference is released whatever happens next.
template <class T>
struct Unboxed {
  static_assert(std::is_same_v<T, int64_t> || std::is_same_v<T, double> || std::is_same_v<T, bool>);

  explicit Unboxed(StackSlot slot) { std::memcpy(&value, &slot, sizeof value); }

  T value;
};

template <>
struct Unboxed<Tensor> {
  explicit Unboxed(StackSlot slot) : owner(reinterpret_cast<void*>(slot)), value(view_of(owner)) {}

  TensorHandle owner;
  Tensor value;
};

template <class T>
struct Unboxed<std::optional<T>> {
  explicit Unboxed(StackSlot slot) {
    auto* box = reinterpret_cast<StackSlot*>(slot);
    if (!box) return;
    value = present.emplace(*box).value;
    if (shim().torch_delete_stable_ivalue) {
      shim().torch_delete_stable_ivalue(box);
    } else {
      delete box;
    }
  }

  std::optional<Unboxed<T>> present;
  std::optional<T> value;
};

inline StackSlot boxed(int64_t number) {
  return static_cast<StackSlot>(number);
}
inline StackSlot boxed(TensorHandle tensor) {
  return reinterpret_cast<StackSlot>(tensor.release());
}

}  // namespace sglk
