#include "runtime/torch/stream.h"

#include <cstdint>

#include "runtime/support/report.h"
#include "runtime/support/shared_library.h"

namespace sglk {
namespace {

struct StreamApi {
  SharedLibrary library;

  // The name is the same in ROCm builds.
  SGLK_IMPORT(aoti_torch_get_current_cuda_stream, int32_t(int32_t, void**));
};

StreamApi open_stream_api() {
  for (const char* name : {"libtorch_hip.so", "libtorch_cuda.so"}) {
    if (const auto library = SharedLibrary::find_loaded(name)) return {*library};
  }
  fail("this PyTorch has no GPU support; install its ROCm build");
}

}  // namespace

Stream current_stream(int device) {
  static const StreamApi api = open_stream_api();
  Stream stream = nullptr;
  if (api.aoti_torch_get_current_cuda_stream(device, &stream) != 0)
    fail("PyTorch has no stream for GPU ", device);
  return stream;
}

}  // namespace sglk
