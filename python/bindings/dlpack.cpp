#include "python/bindings/dlpack.h"

namespace sglk {
namespace {

constexpr int32_t kDeviceCpu = 1, kDeviceCuda = 2, kDeviceRocm = 10;

// A consumer renames the capsule when it takes the tensor over.
constexpr const char* kUnconsumed = "dltensor";

// The layout of DLManagedTensor.
struct ManagedTensor {
  void* data;
  int32_t device_type;
  int32_t device_index;
  int32_t rank = 1;
  uint8_t type_code = 0;  // a signed integer
  uint8_t type_bits = 8;
  uint16_t type_lanes = 1;
  int64_t* shape;
  int64_t* strides = nullptr;
  uint64_t byte_offset = 0;
  void* context;
  void (*deleter)(ManagedTensor*);
};

struct Context {
  ManagedTensor tensor;
  int64_t bytes;
  std::shared_ptr<void> owner;
};

void delete_tensor(ManagedTensor* tensor) {
  delete static_cast<Context*>(tensor->context);
}

void delete_unconsumed(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kUnconsumed) == 0) return;
  delete_tensor(static_cast<ManagedTensor*>(PyCapsule_GetPointer(capsule, kUnconsumed)));
}

}  // namespace

py::capsule dlpack_bytes(void* data, int64_t bytes, Place place, bool is_rocm, std::shared_ptr<void> owner) {
  const int32_t gpu_type = is_rocm ? kDeviceRocm : kDeviceCuda;
  auto* context = new Context{.bytes = bytes, .owner = std::move(owner)};
  context->tensor = {.data = data,
                     .device_type = place.kind == Place::kGpu ? gpu_type : kDeviceCpu,
                     .device_index = place.index,
                     .shape = &context->bytes,
                     .context = context,
                     .deleter = delete_tensor};
  return py::capsule(&context->tensor, kUnconsumed, delete_unconsumed);
}

}  // namespace sglk
