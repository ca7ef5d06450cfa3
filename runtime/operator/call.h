#pragma once

#include <cstddef>
#include <exception>
#include <optional>
#include <type_traits>
#include <vector>

#include "runtime/device/device.h"
#include "runtime/operator/expectation.h"
#include "runtime/support/report.h"
#include "runtime/torch/tensor_handle.h"

namespace sglk {

// One call of an operator. Its first tensor fixes the device, and so the target and the stream.
class Call {
 public:
  // Runs `body(call)`. Whatever fails in it is reported under the operator's name, and is a `Refusal` if the
  // call has not yet asked for a stream or for memory.
  template <class Body>
  static decltype(auto) run(const char* name, Body&& body) {
    Call call;
    try {
      if constexpr (std::is_void_v<decltype(body(call))>) {
        body(call);
        call.finish();
      } else {
        auto result = body(call);
        call.finish();
        return result;
      }
    } catch (const std::exception& error) {
      call.fail_as(name, error);
    }
  }

  // Starts the checks on a tensor that must be on the call's device.
  Expectation expect(const char* name, const Tensor& tensor);

  // Fixes the device by `place`, or checks that it is the same. `name` is the argument that says so.
  void expect_place(const char* name, Place place);

  Place place() const { return place_; }
  Device& device() const { return *device_; }
  const Target& target() const { return device_->target(); }

  int constant(const Constant& which) const { return device_->constant(which); }

  // A constant that is given for each CU, for the whole GPU.
  int64_t per_gpu(const Constant& which) const { return int64_t{constant(which)} * device_->compute_units(); }

  // An FP8 dtype names its format on every device, and plain bytes get the device's own.
  Fp8Format fp8_format(DType dtype) const {
    if (dtype == DType::kUInt8) return target().fp8;
    return dtype == DType::kFloat8Fnuz ? Fp8Format::kFnuz : Fp8Format::kOcp;
  }

  // PyTorch's current one.
  Stream stream();

  // Uninitialized device memory that lasts until the call's kernels have run. It comes from PyTorch's
  // allocator, so graphs can capture the call.
  template <class T>
  T* scratch(int64_t count) {
    return static_cast<T*>(scratch_bytes(count * sizeof(T)));
  }

  // Where a kernel reports that fault. This call raises if one has been reported by the time it returns, and
  // otherwise the next that asks for the word does. Nothing waits.
  uint32_t* fault_word(ArgumentFault fault);

  void launch(const Variant& variant, LaunchShape shape, const void* args);

 private:
  Call() = default;

  void* scratch_bytes(int64_t bytes);
  void finish();
  [[noreturn]] void fail_as(const char* name, const std::exception& error) const;

  Device* device_ = nullptr;
  Place place_;
  const char* placed_by_ = nullptr;
  std::optional<Stream> stream_;
  std::vector<TensorHandle> scratch_;
  WatchedWord* fault_word_ = nullptr;
  bool has_begun_ = false;
};

}  // namespace sglk
