// An operator of `torch.ops.sgl_kernel`.
#pragma once

#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#include "runtime/call/call.h"
#include "runtime/torch/boxing.h"

namespace sglk {

// Returns the operator's name.
const char* declare_operator(const char* schema, BoxedFunction function, bool takes_tensors);

// Gives PyTorch every declared operator. Later calls do nothing.
void register_operators();

// Defining one at namespace scope declares it. `kBody` takes a `Call&` and then the schema's arguments:
// Tensor, int64_t, double, bool, or optionals of them. It returns nothing, an int64_t or a TensorHandle. Each
// operator needs a function of its own, since PyTorch tells a kernel nothing of who it is.
template <auto kBody>
class Operator;

template <class Result, class... Parameters, Result (*kBody)(Call&, Parameters...)>
class Operator<kBody> {
 public:
  explicit Operator(const char* schema) {
    name_ = declare_operator(schema, &run, (std::is_same_v<std::remove_cvref_t<Parameters>, Tensor> || ...));
  }

 private:
  static void run(StackSlot* stack, uint64_t /*arguments*/, uint64_t /*results*/) {
    unpack(stack, std::index_sequence_for<Parameters...>{});
  }

  template <size_t... kIndex>
  static void unpack(StackSlot* stack, std::index_sequence<kIndex...> /*indices*/) {
    const std::tuple<Unboxed<std::remove_cvref_t<Parameters>>...> arguments{stack[kIndex]...};
    const auto body = [&](Call& call) { return kBody(call, std::get<kIndex>(arguments).value...); };
    if constexpr (std::is_void_v<Result>) {
      Call::run(name_, body);
    } else {
      stack[0] = boxed(Call::run(name_, body));
    }
  }

  static inline const char* name_ = nullptr;
};

}  // namespace sglk
