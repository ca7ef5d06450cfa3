#pragma once

#include <memory>

#include "runtime/driver/driver.h"
#include "runtime/support/shared_library.h"

namespace sglk {

// Over any library with HIP's C interface: ROCm's, or a simulator.
std::unique_ptr<Driver> open_hip(const SharedLibrary& library);

}  // namespace sglk
