// The part of PyTorch's stable C interface that we call, all of it present since 2.9. A test compares it with
// the real headers. Functions that return int32_t return 0 on success.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/support/shared_library.h"

namespace sglk {

// One argument or result: a tensor's handle, a number's bits, or the address of an optional's value.
using StackSlot = uint64_t;
using BoxedFunction = void (*)(StackSlot* stack, uint64_t arguments, uint64_t results);

struct ShimApi {
  SharedLibrary library;

  SGLK_IMPORT(aoti_torch_library_init_fragment, int32_t(const char*, const char*, uint32_t, void**));
  SGLK_IMPORT(aoti_torch_library_init_impl, int32_t(const char*, const char*, const char*, uint32_t, void**));
  SGLK_IMPORT(aoti_torch_library_def, int32_t(void*, const char*));
  SGLK_IMPORT(aoti_torch_library_impl, int32_t(void*, const char*, BoxedFunction));
  SGLK_IMPORT(aoti_torch_is_defined, int32_t(void*, bool*));
  SGLK_IMPORT(aoti_torch_get_data_ptr, int32_t(void*, void**));
  SGLK_IMPORT(aoti_torch_get_dim, int32_t(void*, int64_t*));
  SGLK_IMPORT(aoti_torch_get_sizes, int32_t(void*, int64_t**));
  SGLK_IMPORT(aoti_torch_get_strides, int32_t(void*, int64_t**));
  SGLK_IMPORT(aoti_torch_get_storage_size, int32_t(void*, int64_t*));
  SGLK_IMPORT(aoti_torch_get_storage_offset, int32_t(void*, int64_t*));
  SGLK_IMPORT(aoti_torch_get_dtype, int32_t(void*, int32_t*));
  SGLK_IMPORT(aoti_torch_get_device_type, int32_t(void*, int32_t*));
  SGLK_IMPORT(aoti_torch_get_device_index, int32_t(void*, int32_t*));
  SGLK_IMPORT(aoti_torch_dtype_element_size, size_t(int32_t));
  SGLK_IMPORT(aoti_torch_device_type_cpu, int32_t());
  SGLK_IMPORT(aoti_torch_device_type_cuda, int32_t());
  SGLK_IMPORT(aoti_torch_empty_strided,
              int32_t(int64_t, const int64_t*, const int64_t*, int32_t, int32_t, int32_t, void**));
  SGLK_IMPORT(aoti_torch_create_tensor_from_blob, int32_t(void*, int64_t, const int64_t*, const int64_t*,
                                                          int64_t, int32_t, int32_t, int32_t, void**));
  SGLK_IMPORT(aoti_torch_cpu_mm_out, int32_t(void*, void*, void*));
  SGLK_IMPORT(aoti_torch_cpu_addmm_out, int32_t(void*, void*, void*, void*, double, double));
  SGLK_IMPORT(aoti_torch_delete_tensor_object, int32_t(void*));

  // Null before 2.13, where `delete` does the same.
  int32_t (*torch_delete_stable_ivalue)(StackSlot*) =
      reinterpret_cast<int32_t (*)(StackSlot*)>(library.find("torch_delete_stable_ivalue"));
};

// From the PyTorch that has been imported. Fails if none has.
const ShimApi& shim();

// The library that has the same for GPUs. Its names say "cuda" in ROCm builds too.
SharedLibrary gpu_shim_library();

}  // namespace sglk
