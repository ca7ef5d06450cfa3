#include "runtime/torch/tensor_handle.h"

#include <algorithm>
#include <array>
#include <vector>

#include "runtime/support/report.h"
#include "runtime/torch/shim_api.h"

namespace sglk {
namespace {

// PyTorch does not promise the numbers of its dtypes, so they are asked for once.
class DTypeCodes {
 public:
  DTypeCodes() {
    dtypes_.fill(DType::kOther);
    for (const std::string_view name : kDTypeNames) {
      void* code_of = shim().library.find(concat("aoti_torch_dtype_", name).c_str());
      const size_t code = code_of ? reinterpret_cast<int32_t (*)()>(code_of)() : dtypes_.size();
      if (code < dtypes_.size()) dtypes_[code] = dtype_named(name);
    }
  }

  DType operator[](size_t code) const { return code < dtypes_.size() ? dtypes_[code] : DType::kOther; }
  int32_t code_of(DType dtype) const { return std::ranges::find(dtypes_, dtype) - dtypes_.begin(); }

 private:
  std::array<DType, 128> dtypes_;
};

const DTypeCodes& dtype_codes() {
  static const DTypeCodes codes;
  return codes;
}

int32_t device_type_of(Place place) {
  return place.kind == Place::kGpu ? shim().aoti_torch_device_type_cuda()
                                   : shim().aoti_torch_device_type_cpu();
}

Place place_of(void* handle) {
  static const int32_t kGpuType = shim().aoti_torch_device_type_cuda();
  static const int32_t kHostType = shim().aoti_torch_device_type_cpu();
  int32_t type = 0, index = 0;
  shim().aoti_torch_get_device_type(handle, &type);
  if (type != kGpuType) return {.kind = type == kHostType ? Place::kHost : Place::kElsewhere};
  shim().aoti_torch_get_device_index(handle, &index);
  return {.kind = Place::kGpu, .index = index};
}

}  // namespace

void ReleaseTensor::operator()(void* handle) const {
  shim().aoti_torch_delete_tensor_object(handle);
}

Tensor view_of(const TensorHandle& handle) noexcept {
  const ShimApi& torch = shim();
  Tensor tensor{.handle = handle.get()};
  bool defined = false;
  if (handle) torch.aoti_torch_is_defined(tensor.handle, &defined);
  if (!defined) return tensor;

  int32_t dtype = 0;
  torch.aoti_torch_get_dtype(tensor.handle, &dtype);
  tensor.dtype = dtype_codes()[dtype];
  tensor.element_bytes = static_cast<int>(torch.aoti_torch_dtype_element_size(dtype));
  tensor.place = place_of(tensor.handle);

  int64_t rank = 0, *sizes = nullptr, *strides = nullptr;
  if (torch.aoti_torch_get_dim(tensor.handle, &rank) == 0 &&
      torch.aoti_torch_get_sizes(tensor.handle, &sizes) == 0 &&
      torch.aoti_torch_get_strides(tensor.handle, &strides) == 0) {
    tensor.sizes = {sizes, static_cast<size_t>(rank)};
    tensor.strides = {strides, static_cast<size_t>(rank)};
    torch.aoti_torch_get_data_ptr(tensor.handle, &tensor.data);
    int64_t storage_bytes = 0, offset = 0;
    torch.aoti_torch_get_storage_size(tensor.handle, &storage_bytes);
    torch.aoti_torch_get_storage_offset(tensor.handle, &offset);
    tensor.measure(storage_bytes, offset);
  }
  return tensor;
}

// The stable interface has no such function, so these are torch::autograd::impl::version_counter and
// bump_version, which take the at::Tensor that a handle points to. A mangled name holds its parameters'
// types, so a release that changes them is not called wrongly.
void bump_version(const Tensor& tensor) {
  static const auto counter_of = reinterpret_cast<void* const* (*)(void*)>(
      shim().library.find("_ZN5torch8autograd4impl15version_counterERKN2at6TensorE"));
  static const auto bump = reinterpret_cast<void (*)(void*)>(
      shim().library.find("_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE"));
  // An inference tensor has no counter.
  if (counter_of && bump && tensor.place.kind != Place::kNowhere && *counter_of(tensor.handle))
    bump(tensor.handle);
}

TensorHandle allocate(Place place, DType dtype, std::span<const int64_t> sizes) {
  std::vector<int64_t> strides(sizes.size());
  int64_t elements = 1;
  for (size_t axis = sizes.size(); axis-- > 0; elements *= sizes[axis]) strides[axis] = elements;
  void* handle = nullptr;
  if (shim().aoti_torch_empty_strided(std::ssize(sizes), sizes.data(), strides.data(),
                                      dtype_codes().code_of(dtype), device_type_of(place), place.index,
                                      &handle)) {
    fail("PyTorch could not allocate ", elements, " elements of ", dtype, " on ", place, ": out of memory");
  }
  return TensorHandle(handle);
}

TensorHandle borrow_memory_of(const Tensor& tensor) {
  int32_t dtype = dtype_codes().code_of(tensor.dtype);
  if (tensor.dtype == DType::kOther) shim().aoti_torch_get_dtype(tensor.handle, &dtype);
  void* handle = nullptr;
  if (shim().aoti_torch_create_tensor_from_blob(tensor.data, tensor.rank(), tensor.sizes.data(),
                                                tensor.strides.data(), 0, dtype, device_type_of(tensor.place),
                                                tensor.place.index, &handle)) {
    fail("PyTorch could not describe the memory at ", tensor.data, " on ", tensor.place);
  }
  return TensorHandle(handle);
}

}  // namespace sglk
