#include "runtime/torch/stream.h"

#include <cstdint>

#include "runtime/support/report.h"
#include "runtime/torch/shim_api.h"

namespace sglk {
namespace {

struct StreamApi {
  SharedLibrary library;

  SGLK_IMPORT(aoti_torch_get_current_cuda_stream, int32_t(int32_t, void**));
};

}  // namespace

Stream current_stream(int device) {
  static const StreamApi api{gpu_shim_library()};
  Stream stream = nullptr;
  if (api.aoti_torch_get_current_cuda_stream(device, &stream) != 0)
    fail("PyTorch has no stream for GPU ", device);
  return stream;
}

}  // namespace sglk
