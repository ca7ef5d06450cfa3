// Built as libtorch_hip.so: the one function of PyTorch's ROCm build that the loader calls.
#include <cstdint>

extern "C" {

// Each device's current stream is this plus its index.
uintptr_t mock_first_stream = 0;

int32_t aoti_torch_get_current_cuda_stream(int32_t device, void** stream) {
  *stream = reinterpret_cast<void*>(mock_first_stream + device);
  return 0;
}

}  // extern "C"
