// Read by both the host compiler and hiprtc.
#pragma once

#ifdef __HIP_DEVICE_COMPILE__
#define PORTABLE __attribute__((device, always_inline)) inline
#else
#define PORTABLE inline
#endif

namespace sglk::sim::test {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long;
using f16 = _Float16;
using f32 = float;
using f64 = double;

// What every test kernel takes.
struct Arguments {
  void* out = nullptr;
  const void* in = nullptr;
  u64 count = 0;
};

}  // namespace sglk::sim::test
