#include "runtime/torch/product.h"

#include "runtime/support/report.h"
#include "runtime/torch/shim_api.h"
#include "runtime/torch/tensor_handle.h"

namespace sglk {
namespace {

struct Products {
  decltype(ShimApi::aoti_torch_cpu_mm_out) mm;
  decltype(ShimApi::aoti_torch_cpu_addmm_out) addmm;
};

Products products_at(Place place) {
  if (place.kind != Place::kGpu) return {shim().aoti_torch_cpu_mm_out, shim().aoti_torch_cpu_addmm_out};
  static const Products on_gpu{
      reinterpret_cast<decltype(Products::mm)>(gpu_shim_library().require("aoti_torch_cuda_mm_out")),
      reinterpret_cast<decltype(Products::addmm)>(gpu_shim_library().require("aoti_torch_cuda_addmm_out"))};
  return on_gpu;
}

}  // namespace

void multiply_in_torch(const Tensor& out, const Tensor& a, const Tensor& b,
                       const std::optional<Tensor>& bias) {
  const auto [mm, addmm] = products_at(out.place);
  const TensorHandle to = borrow_memory_of(out), left = borrow_memory_of(a), right = borrow_memory_of(b);
  const int32_t status = bias ? addmm(to.get(), borrow_memory_of(*bias).get(), left.get(), right.get(), 1, 1)
                              : mm(to.get(), left.get(), right.get());
  require(status == 0, "PyTorch's matrix product failed");
}

}  // namespace sglk
