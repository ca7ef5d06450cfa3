#pragma once

#include <memory>

#include "runtime/driver/driver.h"

namespace sglk {

std::unique_ptr<Driver> open_cuda();

}  // namespace sglk
