// The simulator's HIP functions, as a caller without ROCm's headers declares them.
#pragma once

#include <array>
#include <cstddef>

#include "tools/simulator/hooks.h"

struct HipIpcHandle {
  std::array<char, 64> bytes;
};

enum HipStatus {
  kInvalidValue = 1,
  kNotInitialized = 3,
  kInvalidConfiguration = 9,
  kInvalidDevice = 101,
  kInvalidImage = 200,
  kInvalidContext = 201,
  kNoBinaryForGpu = 209,
  kInvalidHandle = 400,
  kNotFound = 500,
  kIllegalAddress = 700,
  kLaunchFailure = 719,
  kCaptureUnsupported = 900,
};

extern "C" {
const char* hipGetErrorName(int);
const char* hipGetErrorString(int);
int hipGetLastError();
int hipInit(unsigned);
int hipRuntimeGetVersion(int*);
int hipGetDeviceCount(int*);
int hipGetDevice(int*);
int hipSetDevice(int);
int hipGetDevicePropertiesR0600(void*, int);
int hipDeviceGetAttribute(int*, int, int);
int hipDeviceSynchronize();
int hipStreamSynchronize(void*);
int hipStreamIsCapturing(void*, int*);
int hipThreadExchangeStreamCaptureMode(int*);
int hipModuleLoadData(void**, const void*);
int hipModuleGetFunction(void**, void*, const char*);
int hipModuleLaunchKernel(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,
                          void**, void**);
int hipMalloc(void**, size_t);
int hipExtMallocWithFlags(void**, size_t, unsigned);
int hipFree(void*);
int hipHostMalloc(void**, size_t, unsigned);
int hipHostFree(void*);
int hipHostRegister(void*, size_t, unsigned);
int hipHostUnregister(void*);
int hipHostGetDevicePointer(void**, void*, unsigned);
int hipMemcpy(void*, const void*, size_t, int);
int hipMemcpyAsync(void*, const void*, size_t, int, void*);
int hipMemcpy2DAsync(void*, size_t, const void*, size_t, size_t, size_t, int, void*);
int hipMemset(void*, int, size_t);
int hipMemsetAsync(void*, int, size_t, void*);
int hipMemGetAddressRange(void**, size_t*, void*);
int hipIpcGetMemHandle(HipIpcHandle*, void*);
int hipIpcOpenMemHandle(void**, HipIpcHandle, unsigned);
int hipIpcCloseMemHandle(void*);
}
