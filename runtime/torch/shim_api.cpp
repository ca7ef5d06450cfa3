#include "runtime/torch/shim_api.h"

#include "runtime/support/report.h"

namespace sglk {
namespace {

ShimApi open_shim() {
  const auto torch = SharedLibrary::find_loaded("libtorch_cpu.so");
  if (!torch) fail("PyTorch is not loaded; import torch first");
  try {
    return {*torch};
  } catch (const std::runtime_error& error) {
    fail(error.what(), ". PyTorch 2.9.1 or later is needed");
  }
}

}  // namespace

const ShimApi& shim() {
  static const ShimApi api = open_shim();
  return api;
}

SharedLibrary gpu_shim_library() {
  for (const char* name : {"libtorch_hip.so", "libtorch_cuda.so"}) {
    if (const auto library = SharedLibrary::find_loaded(name)) return *library;
  }
  fail("this PyTorch has no GPU support; install its ROCm build");
}

}  // namespace sglk
