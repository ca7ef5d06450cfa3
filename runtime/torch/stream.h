#pragma once

#include "runtime/driver/driver.h"

namespace sglk {

// The stream on which PyTorch would now run this thread's work for that GPU.
Stream current_stream(int device);

}  // namespace sglk
